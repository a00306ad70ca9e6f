"""Dialect names, and the ways in which dialects differ that matter to lineage. None is generic SQL."""

from __future__ import annotations

from difflib import get_close_matches

from sqlglot.dialects.dialect import Dialects

from downwind.errors import SqlError

_NAMES: dict[str, str | None] = {dialect.value: dialect.value or None for dialect in Dialects} | {
    "ansi": None,
    "generic": None,
    "awsathena": "athena",
    "mariadb": "mysql",
    "mssql": "tsql",
    "sqlserver": "tsql",
    "t-sql": "tsql",
    "pg": "postgres",
    "postgresql": "postgres",
    "sparksql": "spark",
    "sqlite3": "sqlite",
}

TSQL = frozenset({"tsql", "fabric"})
MYSQL = frozenset({"mysql", "doris", "starrocks", "singlestore"})
POSTGRES = frozenset({"postgres", "redshift", "materialize", "risingwave"})
SPARK = frozenset({"spark", "spark2", "databricks"})
HIVE = SPARK | {"hive"}

# A database holds tables directly, so `a.b` is a whole name.
TWO_LEVELS = MYSQL | {"clickhouse", "hive", "sqlite", "teradata"}
# The select list cannot use its own earlier aliases.
NO_LATERAL_ALIASES = TSQL | {"postgres", "mysql", "bigquery", "sqlite", "hive", "trino", "presto", "athena", "oracle"}
# A table's alias, used as a value, is its whole row.
ROW_VALUES = frozenset({"postgres", "duckdb", "bigquery"})
# `*` keeps a USING column where the left table has it, instead of moving it to the front.
USING_IN_PLACE = frozenset({"duckdb", "sqlite", "clickhouse"})
# Only WITH RECURSIVE lets a CTE see itself.
EXPLICIT_RECURSION = POSTGRES | MYSQL | HIVE | {"duckdb", "bigquery", "trino", "presto", "athena", "clickhouse"}
# Temporary tables live in a schema of their own, so they hide no qualified name.
TEMPORARY_SCHEMA = POSTGRES | SPARK | {"duckdb", "sqlite", "bigquery", "clickhouse"}
# An unqualified RENAME TO moves the table into the session's schema.
RENAME_MOVES = MYSQL | {"snowflake", "hive", "clickhouse"}
# An INSERT with too few values fills the first columns.
SHORT_INSERTS = POSTGRES | {None}
# In a block, a variable hides a column of the same name, or clashes with it.
VARIABLES_FIRST = POSTGRES | MYSQL


def dialect_named(name: str | None) -> str | None:
    """sqlglot's name for a dialect.

    >>> dialect_named("PostgreSQL"), dialect_named("mssql"), dialect_named("ansi")
    ('postgres', 'tsql', None)
    """
    key = str(name or "").strip().lower()
    if key in _NAMES:
        return _NAMES[key]
    known = sorted(filter(None, _NAMES))
    near = get_close_matches(key, known)
    advice = f"Did you mean {' or '.join(near)}?" if near else f"Use one of: {', '.join(known)}."
    raise SqlError(f"{key[:40]!r} is not a known SQL dialect. {advice}")
