"""The client as an orchestrator uses it: with the store away, runs are spooled and nothing is lost."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import URL, Connection

from downwind.client import terrain
from downwind.client.assembly import Activity, Assembled, assemble
from downwind.client.configuration import ConfigSource
from downwind.client.ledger import Ledger
from downwind.config.settings import Config
from downwind.errors import StoreError
from downwind.model.dataset import Dataset
from downwind.model.moment import now
from downwind.model.run import Run
from downwind.model.verdict import Verdict
from downwind.store import catalog, controls, subgraphs
from downwind.store.database import Database
from downwind.store.spool import Spool

log = logging.getLogger(__name__)

LEASE = timedelta(minutes=2)
_DRAINED_AT_ONCE = 200


class Host:
    """After a failure the store is left alone for `pause` seconds, so that one task waits for it only once."""

    def __init__(self, name: str, store: URL, source: ConfigSource, *, timeout: float = 30, pause: float = 0) -> None:
        self.name, self.store, self.source, self.spool = name, store, source, Spool(store)
        self._timeout, self._pause = timeout, pause
        self._database: Database | None = None
        self._failure: tuple[float, str] | None = None

    @property
    def database(self) -> Database:
        self._database = self._database or Database(self.store, self._timeout)
        return self._database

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
        """Flows for an activity. Without the store they lack only what its schemas would add."""
        if not activity.statements and not activity.tests:
            return assemble(activity, lambda _: None)
        tested = {
            source for flow in assemble(Activity(activity.tests), lambda _: None).flows for source in flow.sources
        }
        try:
            with self.read() as db:
                checked = replace(activity, checks=activity.checks | _most_downstream(db, tested))
                return assemble(checked, lambda table: catalog.schemas(db, [table]).get(table))
        except StoreError:
            return assemble(replace(activity, checks=activity.checks | tested), lambda _: None)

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
        if self._failure and time.monotonic() < self._failure[0]:
            raise StoreError(self._failure[1])
        try:
            with self.database.write() if write else self.database.read() as db:
                yield db
        except StoreError as error:
            self._failure = time.monotonic() + self._pause, str(error)
            raise


def _most_downstream(db: Connection, datasets: Collection[Dataset]) -> set[Dataset]:
    """Those that feed none of the others, except in a cycle."""
    if len(datasets) < 2:
        return set(datasets)
    ids = catalog.dataset_ids(db, datasets)
    above = {dataset: subgraphs.upstream(db, [id_]) for dataset, id_ in ids.items()}
    feeding = {one for one in ids for other in ids if ids[one] in above[other] and ids[other] not in above[one]}
    return set(datasets) - feeding
