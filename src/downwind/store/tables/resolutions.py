"""SQL that has been resolved. Nothing refers to it, and a lost row costs one parse."""

from __future__ import annotations

from sqlalchemy import Column, Index, Table

from downwind.store.tables.columns import Instant, Text, metadata, required

resolutions = Table(
    "dw_resolutions",
    metadata,
    Column("key", Text, primary_key=True),
    required("value"),
    required("at", Instant),
    Index("dw_resolutions_at", "at"),
)
