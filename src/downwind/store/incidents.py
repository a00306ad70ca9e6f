"""Incidents. All but their identity is derived from their marks, so it cannot fall out of step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlalchemy import Connection, func, insert, select, update

from downwind.model.dataset import Dataset
from downwind.model.incident import Entry, Incident, MarkKind
from downwind.model.run import Status
from downwind.store.marks import IS_FIRST
from downwind.store.tables import AnyRow, batches, datasets, events, incidents, jobs, marks, stood, timeline


def create(db: Connection, job_id: int | None = None, reason: str = "") -> int:
    return int(
        db.execute(insert(incidents).values(job_id=job_id, reason=reason).returning(incidents.c.id)).scalar_one()
    )


def set_dismissed(db: Connection, id_: int, at: datetime) -> None:
    db.execute(update(incidents).where(incidents.c.id == id_).values(dismissed_at=at))


def open_ids(db: Connection) -> set[int]:
    return set(db.scalars(select(marks.c.incident_id).where(stood(marks)).distinct()))


def load(db: Connection, ids: Iterable[int]) -> dict[int, Incident]:
    """Incidents by id. One that late events have undone has no marks, and is left out."""
    found: dict[int, Incident] = {}
    for batch in batches(set(ids)):
        first: dict[int, list[AnyRow]] = defaultdict(list)
        theirs = marks.c.incident_id.in_(batch)
        what = marks.c.incident_id, marks.c.kind, marks.c.written, datasets.c.namespace, datasets.c.name
        times = func.min(marks.c.since).label("since"), func.max(marks.c.until).label("until")
        standing = (func.count() - func.count(marks.c.until)).label("standing")
        for row in db.execute(
            select(*what, *times, standing).outerjoin(datasets).where(theirs, IS_FIRST).group_by(*what)
        ):
            first[row.incident_id].append(row)
        ends = select(marks.c.incident_id, times[1], standing).where(theirs).group_by(marks.c.incident_id)
        closed = {row.incident_id: row.until for row in db.execute(ends) if not row.standing}
        query = select(incidents, jobs.c.name.label("job"), jobs.c.owner).outerjoin(jobs)
        for row in db.execute(query.where(incidents.c.id.in_(first))):
            found[row.id] = _incident(row, first[row.id], closed.get(row.id))
    return found


def add_to_timelines(db: Connection, ids: Iterable[int], event_id: int) -> None:
    if rows := [{"incident_id": id_, "event_id": event_id} for id_ in ids]:
        db.execute(insert(timeline), rows)


def entries(db: Connection, id_: int) -> list[Entry]:
    query = select(events, jobs.c.name.label("job")).select_from(timeline.join(events).outerjoin(jobs))
    return [
        Entry(
            row.at,
            "consumed" if row.kind == Status.SUCCESS else row.kind,
            row.job,
            row.host_run or row.run_id or "",
            row.partition,
            row.actor or "",
            row.reason or "",
        )
        for row in db.execute(query.where(timeline.c.incident_id == id_).order_by(events.c.at, events.c.id))
    ]


def _incident(row: AnyRow, first: Sequence[AnyRow], closed_at: datetime | None) -> Incident:
    kinds = {MarkKind(mark.kind) for mark in first}
    kind = MarkKind.CHECK if MarkKind.CHECK in kinds else kinds.pop()
    return Incident(
        row.id,
        kind,
        opened_at=min(mark.since for mark in first),
        job=row.job,
        datasets=tuple(sorted({Dataset(mark.namespace, mark.name) for mark in first if mark.name})),
        owner=row.owner or "",
        stale=not any(mark.written for mark in first),
        reason=row.reason,
        recovered_at=None if any(mark.standing for mark in first) else max(mark.until for mark in first),
        closed_at=closed_at,
        dismissed_at=row.dismissed_at,
    )
