"""Opening the store, and the transactions that make it safe for many processes."""

from __future__ import annotations

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from downwind.errors import InputError, StoreBusyError, StoreError

FORMAT = "0001"
"""The newest migration."""

VERSION_TABLE = "dw_version"
_WRITE_LOCK = 0x646F776E77696E64


def store_url(store: str | os.PathLike[str] | None = None) -> URL:
    """The store that is named, or else `DOWNWIND_STORE`, or else the default file."""
    named = os.fspath(store or os.environ.get("DOWNWIND_STORE") or default_file()).strip()
    try:
        url = make_url(named) if "://" in named else URL.create("sqlite", database=named)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(Path(url.database or "").expanduser().absolute()))
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+" + (url.drivername.partition("+")[2] or "psycopg"))
    raise InputError("The store must be a SQLite file (sqlite:////path/store.db) or postgresql://user@host/database.")


def default_file() -> Path:
    return Path.home() / ".downwind" / "store.db"


def shown(url: URL) -> str:
    """A store's address, without its password."""
    return url.set(query={}).render_as_string(hide_password=True)


class Database:
    """Writers take turns. `timeout` is how many seconds one waits for its turn, or for a connection."""

    def __init__(self, url: URL, timeout: float = 30) -> None:
        self.url, self._timeout, self._pid = url, timeout, os.getpid()
        self._sqlite = url.get_backend_name() == "sqlite"
        self._engine = self._create_engine()
        weakref.finalize(self, _dispose, self._engine, self._pid)
        self._prepare()

    def read(self) -> AbstractContextManager[Connection]:
        """A consistent view, which waits for no writer."""
        return self._transaction("BEGIN" if self._sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN IMMEDIATE" if self._sqlite else f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")

    def close(self) -> None:
        _dispose(self._engine, self._pid)

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[Connection]:
        if self._pid != os.getpid():
            # A forked child must leave its parent's sockets alone.
            self._engine.dispose(close=False)
            self._pid = os.getpid()
        try:
            with self._engine.begin() as connection:
                if not self._sqlite:
                    limit = max(int(self._timeout * 1000), 1)
                    connection.exec_driver_sql(f"SET LOCAL jit = off; SET LOCAL lock_timeout = {limit}")
                connection.exec_driver_sql(opening)
                yield connection
        except DataError as error:
            raise InputError(f"The store cannot hold this: {str(error.orig).splitlines()[0]}") from None
        except DBAPIError as error:
            raise self._error(error.orig) from error

    def _create_engine(self) -> Engine:
        options = {"hide_parameters": True, "execution_options": {"downwind": True}}
        if self._sqlite:
            # No connection is kept, since one that crosses a fork can corrupt the file.
            arguments = {"timeout": self._timeout, "isolation_level": None}
            return create_engine(self.url, poolclass=NullPool, connect_args=arguments, **options)
        seconds = max(int(self._timeout), 2)
        arguments = {"connect_timeout": seconds, "tcp_user_timeout": seconds * 1000}
        if self.url.get_driver_name() == "psycopg":
            arguments["prepare_threshold"] = None
        try:
            return create_engine(self.url, pool_pre_ping=True, connect_args=arguments, **options)
        except (ImportError, ArgumentError):
            raise StoreError("A PostgreSQL store needs its driver: pip install 'downwind[postgres]'") from None

    def _prepare(self) -> None:
        if self.url.database == str(default_file()):
            try:
                default_file().parent.mkdir(exist_ok=True)
            except OSError as error:
                raise self._error(error) from error
        with self.read() as connection:
            if self._format(connection) == FORMAT:
                return
        if self._sqlite:
            self._use_write_ahead_log()
        from downwind.store.migrations import upgrade

        with self.write() as connection:
            upgrade(connection)

    def _format(self, connection: Connection) -> str | None:
        exists = "SELECT name FROM sqlite_master WHERE name = :name" if self._sqlite else "SELECT to_regclass(:name)"
        if not connection.scalar(text(exists), {"name": VERSION_TABLE}):
            return None
        found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if found and found > FORMAT:
            raise StoreError(
                f"The store {shown(self.url)} has format {found}, and this Downwind knows only up to {FORMAT}. "
                "Nothing was changed. Upgrade Downwind here."
            )
        return found

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for the lock that this needs, so it is tried until the timeout."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                with self._engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except DBAPIError as error:
                if not _is_busy(error.orig) or time.monotonic() > deadline:
                    raise self._error(error.orig) from error
                time.sleep(0.02)

    def _error(self, cause: BaseException | None) -> StoreError:
        if _is_busy(cause):
            return StoreBusyError(f"The store {shown(self.url)} was locked by another writer for {self._timeout:g}s.")
        fix = "the file's folder exists and can be written" if self._sqlite else "the server is up"
        reason = str(cause).strip().partition("\n")[0]
        return StoreError(f"Cannot use the store {shown(self.url)}: {reason}. Check DOWNWIND_STORE, and that {fix}.")


def _is_busy(error: BaseException | None) -> bool:
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    return state == "55P03" or getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _dispose(engine: Engine, pid: int) -> None:
    engine.dispose(close=pid == os.getpid())
