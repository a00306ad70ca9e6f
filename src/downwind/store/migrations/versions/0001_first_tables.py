"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "dw_assets",
        sa.Column("asset", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("guessed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("asset"),
    )
    op.create_index("dw_assets_name", "dw_assets", ["name"])
    op.create_table(
        "dw_audit",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "dw_consumers",
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("said", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("origin", "name"),
    )
    op.create_table(
        "dw_contracts",
        sa.Column("id", ID, nullable=False),
        sa.Column("contract", sa.Text(), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_contracts_until", "dw_contracts", ["until"])
    op.create_table(
        "dw_datasets",
        sa.Column("id", ID, nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("leaf", sa.Text(), nullable=False),
        sa.Column("columns", sa.JSON()),
        sa.Column("columns_at", sa.BigInteger()),
        sa.Column("reset_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_datasets_leaf", "dw_datasets", ["leaf"])
    op.create_index("dw_datasets_name", "dw_datasets", ["name", "namespace"], unique=True)
    op.create_table(
        "dw_dbt_jobs",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("compiled", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("job"),
    )
    op.create_index("dw_dbt_jobs_project", "dw_dbt_jobs", ["project"])
    op.create_table(
        "dw_decisions",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("host_run", sa.Text(), nullable=False),
        sa.Column("instance", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("overdue", sa.Boolean(), nullable=False),
        sa.Column("shown", sa.Boolean(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("job", "host_run", "instance"),
    )
    op.create_index("dw_decisions_outcome", "dw_decisions", ["outcome", "shown"])
    op.create_index("dw_decisions_shown", "dw_decisions", ["shown"])
    op.create_table(
        "dw_edges",
        sa.Column("flow_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("source_id", ID, nullable=False),
        sa.Column("source_column", sa.Text(), nullable=False),
        sa.Column("target_column", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("detail", sa.JSON()),
        sa.PrimaryKeyConstraint("flow_id", "position"),
        sqlite_with_rowid=False,
    )
    op.create_index("dw_edges_source", "dw_edges", ["source_id", "source_column"])
    op.create_table(
        "dw_jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("after", sa.JSON(), nullable=False),
        sa.Column("never_held", sa.Boolean(), nullable=False),
        sa.Column("gone_at", sa.BigInteger()),
        sa.Column("retired_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_jobs_name", "dw_jobs", ["name"], unique=True)
    op.create_table(
        "dw_label_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("leaf", sa.Text(), nullable=False),
        sa.Column("declarer", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_label_versions_leaf", "dw_label_versions", ["leaf"])
    op.create_table(
        "dw_leases",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.Column("done_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "dw_links",
        sa.Column("downstream", sa.BigInteger(), nullable=False),
        sa.Column("upstream", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("downstream", "upstream", "until"),
        sqlite_with_rowid=False,
    )
    op.create_index("dw_links_job", "dw_links", ["job_id"])
    op.create_index("dw_links_upstream", "dw_links", ["upstream", "downstream", "until"])
    op.create_table(
        "dw_outbox",
        sa.Column("id", ID, nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("standing", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reached", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("next_at", sa.BigInteger(), nullable=False),
        sa.Column("courier", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_outbox_at", "dw_outbox", ["at"])
    op.create_index("dw_outbox_state", "dw_outbox", ["state"])
    op.create_table(
        "dw_overrides",
        sa.Column("id", ID, nullable=False),
        sa.Column("job", sa.Text()),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger()),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_overrides_until", "dw_overrides", ["until"])
    op.create_table(
        "dw_reports",
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("said", sa.Text(), nullable=False),
        sa.Column("heard_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("job", "run_id"),
    )
    op.create_index("dw_reports_heard", "dw_reports", ["heard_at"])
    op.create_table(
        "dw_reruns",
        sa.Column("id", ID, nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("runs", sa.JSON(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "dw_resolutions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("dw_resolutions_at", "dw_resolutions", ["at"])
    op.create_table(
        "dw_settings",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "dw_sources",
        sa.Column("flow_id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("flow_id", "dataset_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("dw_sources_dataset", "dw_sources", ["dataset_id"])
    op.create_table(
        "dw_synced_tags",
        sa.Column("id", ID, nullable=False),
        sa.Column("warehouse", sa.Text(), nullable=False),
        sa.Column("schema_name", sa.Text(), nullable=False),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("column_name", sa.Text(), nullable=False),
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_synced_tags_table", "dw_synced_tags", ["warehouse", "schema_name", "table_name"])
    op.create_table(
        "dw_told",
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("tier", sa.Text(), nullable=False),
        sa.Column("reminders", sa.Integer(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "topic"),
    )
    op.create_table(
        "dw_aliases",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("leaf", sa.Text(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("configured", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("name", "namespace"),
    )
    op.create_index("dw_aliases_leaf", "dw_aliases", ["leaf"])
    op.create_table(
        "dw_contracted",
        sa.Column("leaf", sa.Text(), nullable=False),
        sa.Column("contract_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["contract_id"], ["dw_contracts.id"]),
        sa.PrimaryKeyConstraint("leaf", "contract_id"),
    )
    op.create_table(
        "dw_declarations",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("column_name", sa.Text(), nullable=False),
        sa.Column("setting", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_declarations_dataset", "dw_declarations", ["dataset_id"])
    op.create_index("dw_declarations_origin", "dw_declarations", ["origin"])
    op.create_index("dw_declarations_setting", "dw_declarations", ["setting"])
    op.create_table(
        "dw_flows",
        sa.Column("id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("target_id", ID),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("opaque", sa.Text(), nullable=False),
        sa.Column("positional", sa.Boolean(), nullable=False),
        sa.Column("tests", sa.Boolean(), nullable=False),
        sa.Column("read_first", sa.Boolean(), nullable=False),
        sa.Column("sql", sa.Text(), nullable=False),
        sa.Column("recipe", sa.JSON()),
        sa.Column("ran_at", sa.BigInteger()),
        sa.ForeignKeyConstraint(["job_id"], ["dw_jobs.id"]),
        sa.ForeignKeyConstraint(["target_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_flows_job", "dw_flows", ["job_id", "fingerprint"], unique=True)
    op.create_index("dw_flows_target", "dw_flows", ["target_id"])
    op.create_table(
        "dw_foreign_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("referred_id", ID, nullable=False),
        sa.Column("referred_columns", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.ForeignKeyConstraint(["referred_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_foreign_keys_dataset", "dw_foreign_keys", ["dataset_id"])
    op.create_index("dw_foreign_keys_referred", "dw_foreign_keys", ["referred_id"])
    op.create_table(
        "dw_incidents",
        sa.Column("id", ID, nullable=False),
        sa.Column("job_id", ID),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("dismissed_at", sa.BigInteger()),
        sa.ForeignKeyConstraint(["job_id"], ["dw_jobs.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "dw_labelled",
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("declarer", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("dataset_id", "declarer"),
    )
    op.create_table(
        "dw_schema_versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_schema_versions_dataset", "dw_schema_versions", ["dataset_id", "at"])
    op.create_table(
        "dw_scripts",
        sa.Column("id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("instance", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("digests", sa.JSON(), nullable=False),
        sa.Column("sql", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.ForeignKeyConstraint(["job_id"], ["dw_jobs.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_scripts_dataset", "dw_scripts", ["dataset_id", "job_id", "instance", "at"])
    op.create_table(
        "dw_usage",
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("queries", sa.BigInteger(), nullable=False),
        sa.Column("last_at", sa.BigInteger()),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.PrimaryKeyConstraint("dataset_id", "fingerprint", "reader", "tool", "day"),
    )
    op.create_table(
        "dw_awaited",
        sa.Column("flow_id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.ForeignKeyConstraint(["flow_id"], ["dw_flows.id"]),
        sa.PrimaryKeyConstraint("flow_id", "dataset_id"),
    )
    op.create_table(
        "dw_breaches",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.ForeignKeyConstraint(["incident_id"], ["dw_incidents.id"]),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("dw_breaches_dataset", "dw_breaches", ["dataset_id"])
    op.create_table(
        "dw_events",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("job_id", ID),
        sa.Column("instance", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("host_run", sa.Text()),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("partition", sa.Text()),
        sa.Column("range_start", sa.BigInteger()),
        sa.Column("logical_date", sa.BigInteger()),
        sa.Column("cause", sa.Text()),
        sa.Column("incident_id", ID),
        sa.Column("detail", sa.JSON()),
        sa.Column("actor", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("verdict_seconds", sa.Float()),
        sa.ForeignKeyConstraint(["incident_id"], ["dw_incidents.id"]),
        sa.ForeignKeyConstraint(["job_id"], ["dw_jobs.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_events_at", "dw_events", ["at"])
    op.create_index("dw_events_host_run", "dw_events", ["job_id", "host_run"])
    op.create_index(
        "dw_events_incident",
        "dw_events",
        ["incident_id"],
        sqlite_where=sa.text("incident_id IS NOT NULL"),
        postgresql_where=sa.text("incident_id IS NOT NULL"),
    )
    op.create_index("dw_events_job", "dw_events", ["job_id", "at"])
    op.create_index("dw_events_key", "dw_events", ["key"], unique=True)
    op.create_table(
        "dw_marks",
        sa.Column("id", ID, nullable=False),
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("dataset_id", ID),
        sa.Column("job_id", ID),
        sa.Column("instance", sa.Text(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("partition", sa.Text()),
        sa.Column("logical_date", sa.BigInteger()),
        sa.Column("written", sa.Boolean(), nullable=False),
        sa.Column("excuse", sa.Text()),
        sa.Column("trail", sa.JSON(), nullable=False),
        sa.Column("host_run", sa.Text(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.ForeignKeyConstraint(["incident_id"], ["dw_incidents.id"]),
        sa.ForeignKeyConstraint(["job_id"], ["dw_jobs.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_marks_dataset", "dw_marks", ["dataset_id", "until"])
    op.create_index("dw_marks_incident", "dw_marks", ["incident_id", "kind"])
    op.create_index("dw_marks_job", "dw_marks", ["job_id", "until"])
    op.create_index("dw_marks_since", "dw_marks", ["since"])
    op.create_index("dw_marks_until", "dw_marks", ["until"])
    op.create_table(
        "dw_spans",
        sa.Column("id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("instance", sa.Text(), nullable=False),
        sa.Column("flow_id", ID, nullable=False),
        sa.Column("declared", sa.Boolean(), nullable=False),
        sa.Column("observed", sa.Boolean(), nullable=False),
        sa.Column("scanned", sa.Boolean(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["flow_id"], ["dw_flows.id"]),
        sa.ForeignKeyConstraint(["job_id"], ["dw_jobs.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("dw_spans_flow", "dw_spans", ["flow_id"])
    op.create_index("dw_spans_job", "dw_spans", ["job_id", "until"])
    op.create_table(
        "dw_row_counts",
        sa.Column("event_id", ID, nullable=False),
        sa.Column("dataset_id", ID, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["dw_datasets.id"]),
        sa.ForeignKeyConstraint(["event_id"], ["dw_events.id"]),
        sa.PrimaryKeyConstraint("event_id", "dataset_id"),
    )
    op.create_index("dw_row_counts_dataset", "dw_row_counts", ["dataset_id", "at"])
    op.create_table(
        "dw_timeline",
        sa.Column("incident_id", ID, nullable=False),
        sa.Column("event_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["event_id"], ["dw_events.id"]),
        sa.ForeignKeyConstraint(["incident_id"], ["dw_incidents.id"]),
        sa.PrimaryKeyConstraint("incident_id", "event_id"),
    )
    op.create_index("dw_timeline_event", "dw_timeline", ["event_id"])
