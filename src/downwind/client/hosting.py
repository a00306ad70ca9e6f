"""The client as an orchestrator uses it: with the store away, runs are spooled and nothing is lost."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import URL, Connection

from downwind.client import terrain
from downwind.client.assembly import Activity, Assembled
from downwind.client.configuration import ConfigSource
from downwind.client.ledger import Ledger
from downwind.client.resolving import resolve
from downwind.config.settings import Config
from downwind.errors import StoreBusyError, StoreError
from downwind.model.moment import now
from downwind.model.run import Run
from downwind.model.verdict import Verdict
from downwind.store import controls
from downwind.store.database import Database
from downwind.store.spool import Spool

log = logging.getLogger(__name__)

LEASE = timedelta(minutes=2)
_DRAINED_AT_ONCE = 50  # they share one turn at the write lock


class Host:
    """After a failure the store is left alone for `pause` seconds, so that one task waits for it only once."""

    def __init__(self, name: str, store: URL, source: ConfigSource, *, timeout: float = 30, pause: float = 0) -> None:
        self.name, self.store, self.source, self.spool = name, store, source, Spool(store)
        self._timeout, self._pause = timeout, pause
        self._database: Database | None = None
        self._failure: tuple[float, StoreError] | None = None

    @property
    def database(self) -> Database:
        self._database = self._database or Database(self.store, self._timeout)
        return self._database

    @property
    def is_busy(self) -> bool:
        """Whether the last failure was only that another writer kept the store too long."""
        return self._failure is not None and isinstance(self._failure[1], StoreBusyError)

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(write=True)

    def config(self) -> Config:
        try:
            with self.read() as db:
                return self.source.current(db)
        except StoreError:
            return self.source.current(None)

    def ledger(self, db: Connection) -> Ledger:
        return Ledger(db, self.source.current(db))

    def assemble(self, activity: Activity) -> Assembled:
        if activity.statements or activity.tests:
            with suppress(StoreError), self.read() as db:
                return resolve(db, activity)
        return resolve(None, activity)

    def verdict(self, run: Run, apart_from: Collection[str] = ()) -> Verdict:
        with self.read() as db:
            return terrain.verdict(db, self.source.current(db), run, apart_from)

    def record(self, runs: Sequence[Run]) -> None:
        if runs:
            with self.write() as db:
                self.ledger(db).record(runs)

    def report(self, run: Run) -> bool:
        """Record a run, or else spool it. Returns whether it reached the store."""
        try:
            self.record([run])
        except StoreError as error:
            self.spool.add(run if run.run_id else replace(run, run_id=uuid.uuid4().hex))
            log.warning("%s This run waits in %s, and is recorded when the store is back.", error, self.spool.folder)
            return False
        return True

    def drain(self) -> int:
        """Record some of this machine's spooled runs. Returns how many."""
        return self.spool.drain(self.record, _DRAINED_AT_ONCE)

    @contextmanager
    def lease(self, name: str) -> Iterator[bool]:
        """Whether this process may do the named work now. One that dies holds the lease until it runs out."""
        holder, done = uuid.uuid4().hex, False
        with self.write() as db:
            taken = controls.take_lease(db, name, holder, now(), now() + LEASE)
        try:
            yield taken
            done = True
        finally:
            if taken:
                with self.write() as db:
                    controls.release_lease(db, name, holder, now(), done=done)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        if self._failure and time.monotonic() < self._failure[0] and (write or not self.is_busy):
            raise self._failure[1]
        try:
            with self.database.write() if write else self.database.read() as db:
                yield db
        except StoreError as error:
            self._failure = time.monotonic() + self._pause, error
            raise
