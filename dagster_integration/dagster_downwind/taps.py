"""Watching what a running step does through drivers, SQLAlchemy engines and dbt."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL

from dagster_downwind import internals
from downwind.capture.engines import engine_tap
from downwind.capture.listening import Drivers
from downwind.capture.naming import Address, address_of_url, warehouse
from downwind.capture.notebook import Notebook
from downwind.capture.wire import callers
from downwind.client.assembly import Activity, Statement

_PLUMBING = ("sqlalchemy.", "alembic.", "contextlib", "dagster_downwind.")


class Taps:
    def __init__(self, job: str) -> None:
        self._job = job
        self.notebook: Notebook[Address] = Notebook()
        self.dbt_invocations: list[Any] = []
        self._drivers = Drivers(self.notebook.ran)

    @contextmanager
    def listening(self) -> Iterator[None]:
        before = engine_tap.sink
        engine_tap.start(self._engine_ran)
        try:
            with self._drivers.listening(), internals.watch_dbt(self.dbt_invocations.append):
                yield
        finally:
            engine_tap.sink = before

    def activity(self) -> Activity:
        """What was seen so far."""
        statements = tuple(Statement(warehouse(address, self._job), sql) for address, sql in self.notebook.statements)
        return Activity(statements, frames=self._drivers.frames(self._job))

    def _engine_ran(self, url: URL, sql: str) -> None:
        caller = next((module for module in callers(None) if not module.startswith(_PLUMBING) and module != "None"), "")
        if not internals.is_dagsters_own(caller):
            self.notebook.ran(address_of_url(url), sql)
