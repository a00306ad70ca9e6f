"""The tables. A change here needs a migration beside it, and a test checks that the two agree.

Spans and marks are never updated in place: each has the instant that it began and the instant that
it ended, so that the state at any past instant can be read, and a late event can be put in its place.
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

FOREVER = datetime(9999, 1, 1, tzinfo=UTC)
"""The `until` of a row that still stands, so that an index serves every question about time. It reads as None."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


class Instant(TypeDecorator[datetime]):
    """Microseconds since 1970, which both databases order and compare exactly."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _TICK

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        instant = FOREVER if value is None else _EPOCH + int(value) * _TICK
        return None if instant == FOREVER else instant


Id = BigInteger().with_variant(Integer, "sqlite")
Json = JSON(none_as_null=True)
metadata = MetaData()


def _required(name: str, kind: Any = Text, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _refers(name: str, table: str, **options: Any) -> Column[Any]:
    return Column(name, Id, ForeignKey(f"dw_{table}.id"), **{"nullable": False, **options})


datasets = Table(
    "dw_datasets",
    metadata,
    Column("id", Id, primary_key=True),
    _required("namespace"),
    _required("name"),
    _required("leaf"),  # the name's last part, in lower case
    Column("columns", Json),
    Column("columns_at", Instant),
    Column("reset_at", Instant),  # when it was last replaced or emptied
    Index("dw_datasets_name", "name", "namespace", unique=True),
    Index("dw_datasets_leaf", "leaf"),
)

jobs = Table(
    "dw_jobs",
    metadata,
    Column("id", Id, primary_key=True),
    _required("name"),
    _required("host"),
    _required("owner"),
    _required("after", Json),
    _required("never_held", Boolean),
    Column("gone_at", Instant),
    Column("retired_at", Instant),
    Index("dw_jobs_name", "name", unique=True),
)

flows = Table(
    "dw_flows",
    metadata,
    Column("id", Id, primary_key=True),
    _refers("job_id", "jobs"),
    _required("fingerprint"),
    _refers("target_id", "datasets", nullable=True),
    _required("mode"),
    _required("opaque"),
    _required("positional", Boolean),
    _required("tests", Boolean),
    _required("read_first", Boolean),
    _required("sql"),
    Column("recipe", Json),
    Column("ran_at", Instant),
    Index("dw_flows_job", "job_id", "fingerprint", unique=True),
    Index("dw_flows_target", "target_id"),
)

sources = Table(
    "dw_sources",
    metadata,
    _refers("flow_id", "flows", primary_key=True),
    _refers("dataset_id", "datasets", primary_key=True),
    Index("dw_sources_dataset", "dataset_id"),
    sqlite_with_rowid=False,
)

edges = Table(
    "dw_edges",
    metadata,
    _refers("flow_id", "flows", primary_key=True),
    Column("position", Integer, primary_key=True),
    _refers("source_id", "datasets"),
    _required("source_column"),
    _required("target_column"),
    _required("kind"),
    Column("detail", Json),  # the edge's other fields, where they are set
    Index("dw_edges_source", "source_id", "source_column"),
    sqlite_with_rowid=False,
)

awaited = Table(
    "dw_awaited",
    metadata,
    _refers("flow_id", "flows", primary_key=True),
    _refers("dataset_id", "datasets", primary_key=True),  # whose columns would make the flow more exact
)

spans = Table(
    "dw_spans",
    metadata,
    Column("id", Id, primary_key=True),
    _refers("job_id", "jobs"),
    _required("instance"),
    _refers("flow_id", "flows"),
    _required("declared", Boolean),
    _required("observed", Boolean),
    _required("scanned", Boolean),
    _required("since", Instant),
    _required("until", Instant, default=FOREVER),
    _required("retired", Boolean),
    Index("dw_spans_job", "job_id", "until"),
    Index("dw_spans_flow", "flow_id"),
)

# The graph at the level of tables and jobs, kept for the recursive queries. A node is a dataset's id,
# or a job's id negated.
links = Table(
    "dw_links",
    metadata,
    Column("downstream", BigInteger, primary_key=True),
    Column("upstream", BigInteger, primary_key=True),
    _refers("job_id", "jobs"),
    _required("until", Instant, default=FOREVER),
    Index("dw_links_upstream", "upstream", "downstream", "until"),
    Index("dw_links_job", "job_id"),
    sqlite_with_rowid=False,
)

incidents = Table(
    "dw_incidents",
    metadata,
    Column("id", Id, primary_key=True),
    _refers("job_id", "jobs", nullable=True),
    _required("reason"),
    Column("dismissed_at", Instant),
)

events = Table(
    "dw_events",
    metadata,
    Column("id", Id, primary_key=True),
    _required("at", Instant),
    _required("kind"),
    Column("key", Text),  # what makes a repeat a repeat
    _refers("job_id", "jobs", nullable=True),
    Column("instance", Text),
    Column("run_id", Text),
    Column("host_run", Text),
    Column("started_at", Instant),
    Column("partition", Text),
    Column("range_start", Instant),
    Column("logical_date", Instant),
    Column("cause", Text),
    _refers("incident_id", "incidents", nullable=True),
    Column("detail", Json),
    Column("actor", Text),
    Column("reason", Text),
    Index("dw_events_at", "at"),
    Index("dw_events_key", "key", unique=True),
    Index("dw_events_job", "job_id", "at"),
    Index("dw_events_host_run", "job_id", "host_run"),
)

marks = Table(
    "dw_marks",
    metadata,
    Column("id", Id, primary_key=True),
    _refers("incident_id", "incidents"),
    _required("kind"),
    _refers("dataset_id", "datasets", nullable=True),
    _refers("job_id", "jobs", nullable=True),
    _required("instance"),
    _required("columns", Json),
    Column("partition", Text),
    Column("logical_date", Instant),
    _required("written", Boolean),
    Column("excuse", Text),
    _required("trail", Json),
    _required("host_run"),
    _required("since", Instant),
    _required("until", Instant, default=FOREVER),
    Index("dw_marks_since", "since"),
    Index("dw_marks_until", "until"),
    Index("dw_marks_dataset", "dataset_id", "until"),
    Index("dw_marks_job", "job_id", "until"),
    Index("dw_marks_incident", "incident_id", "kind"),
)

timeline = Table(
    "dw_timeline",
    metadata,
    _refers("incident_id", "incidents", primary_key=True),
    _refers("event_id", "events", primary_key=True),
    Index("dw_timeline_event", "event_id"),
)

usage = Table(
    "dw_usage",
    metadata,
    _refers("dataset_id", "datasets", primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("fingerprint", "reader", "tool", "day")),
    _required("columns", Json),
    _required("queries", BigInteger),
    Column("last_at", Instant),
)

foreign_keys = Table(
    "dw_foreign_keys",
    metadata,
    Column("id", Id, primary_key=True),
    _refers("dataset_id", "datasets"),
    _required("columns", Json),
    _refers("referred_id", "datasets"),
    _required("referred_columns", Json),
    Index("dw_foreign_keys_dataset", "dataset_id"),
    Index("dw_foreign_keys_referred", "referred_id"),
)

overrides = Table(
    "dw_overrides",
    metadata,
    Column("id", Id, primary_key=True),
    Column("job", Text),  # null pauses the whole gate
    _required("since", Instant),
    Column("until", Instant),
    _required("actor"),
    _required("reason"),
    Index("dw_overrides_until", "until"),
)

decisions = Table(
    "dw_decisions",
    metadata,
    Column("job", Text, primary_key=True),
    Column("host_run", Text, primary_key=True),
    Column("instance", Text, primary_key=True),
    _required("host"),
    _required("run"),
    _required("outcome"),
    _required("note"),
    _required("overdue", Boolean),
    _required("shown", Boolean),
    _required("at", Instant),
    Index("dw_decisions_outcome", "outcome", "shown"),
    Index("dw_decisions_shown", "shown"),
)

reruns = Table(
    "dw_reruns",
    metadata,
    Column("id", Id, primary_key=True),
    _required("host"),
    _required("job"),
    _required("runs", Json),
    _required("actor"),
    _required("at", Instant),
    _required("state"),
    _required("message"),
)

leases = Table(
    "dw_leases",
    metadata,
    Column("name", Text, primary_key=True),
    _required("holder"),
    _required("until", Instant),
    Column("done_at", Instant),
)

settings = Table(
    "dw_settings",
    metadata,
    Column("name", Text, primary_key=True),
    _required("value"),
)
