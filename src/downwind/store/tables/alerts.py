"""Declared consumers, and the outbox."""

from __future__ import annotations

from sqlalchemy import Column, Index, Integer, Table

from downwind.store.tables.columns import Id, Instant, Json, Text, metadata, required

consumers = Table(
    "dw_consumers",
    metadata,
    Column("origin", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    required("said", Json),
)

# What each owner has been told of, until they are told that it is over.
told = Table(
    "dw_told",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    required("tier"),
    required("reminders", Integer),
    required("at", Instant),
)

# No address is kept here: each is looked up when the message is delivered.
outbox = Table(
    "dw_outbox",
    metadata,
    Column("id", Id, primary_key=True),
    required("owner"),
    required("kind"),
    required("tier"),
    required("standing"),  # the highest tier that is still open after it, if any
    required("title"),
    required("body"),
    required("at", Instant),
    required("state"),
    required("reached", Json),  # fingerprints of the addresses that have it
    required("attempts", Integer),
    required("next_at", Instant),
    required("courier"),  # the process that is delivering it
    required("error"),
    Index("dw_outbox_state", "state"),
    Index("dw_outbox_at", "at"),
)
