"""Decide how much of a failed SQL string may have been committed."""

from __future__ import annotations

_ATOMIC_KEYWORDS = frozenset(
    {"select", "with", "from", "values", "insert", "replace", "update", "delete", "merge", "copy", "load"}
    | {"create", "alter", "drop", "truncate", "refresh"}
)
# These engines can keep the rows or files that a statement wrote before it failed.
_DIALECTS_WITHOUT_ROLLBACK = ("athena", "clickhouse", "hive", "spark")


def possibly_committed(sql: str, dialect: str | None) -> str:
    """Return the statements of a failed string that may have taken effect.

    A driver does not say which statement failed, so any but the last may have run. The last one failed or never
    started, and it counts only if it can fail halfway, as a procedure or a block can. Transactions are not followed,
    because many engines commit at a TRUNCATE or other DDL, and a driver does not tell Redshift from PostgreSQL.

    >>> possibly_committed("TRUNCATE t; INSERT INTO t SELECT * FROM s;", "duckdb")
    'TRUNCATE t'
    >>> possibly_committed("INSERT INTO t VALUES ('a;b')", "duckdb")
    ''
    """
    from downwind.sql.text import Script  # slow to import, and only a failed run needs it

    script = Script(sql, dialect)
    earlier, _, last = script.masked.rstrip("; \t\r\n").rpartition(";")
    if script.doubtful or not _is_atomic(last, dialect):
        return sql
    return script.restore(earlier, dialect).strip("; \t\r\n")


def _is_atomic(masked: str, dialect: str | None) -> bool:
    """Return whether the text is one statement that leaves nothing behind when it fails."""
    from downwind.sql.blocks import steps_of
    from downwind.sql.text import Script, flatten

    words = flatten(masked).lower().replace("(", " ").split()
    if not words or words[0] not in _ATOMIC_KEYWORDS or dialect in _DIALECTS_WITHOUT_ROLLBACK:
        return False
    if words[1:3] == ["or", "fail"] or (words[0] == "copy" and "to" in words):
        return False  # SQLite keeps the earlier rows of the first, and the second leaves half a file
    return len(list(steps_of(Script(masked, dialect)))) == 1  # T-SQL needs no semicolon between statements
