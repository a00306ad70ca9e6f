"""Which jobs are dbt's."""

from __future__ import annotations

from sqlalchemy import Column, Index, Table

from downwind.store.tables.columns import Text, metadata, required

dbt_jobs = Table(
    "dw_dbt_jobs",
    metadata,
    Column("job", Text, primary_key=True),
    required("project"),
    required("compiled"),  # a digest of the code whose compiled SQL was last declared, or empty
    Index("dw_dbt_jobs_project", "project"),
)
