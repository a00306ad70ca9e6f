"""Marks, each with the time that it stood."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, update

from downwind.model.dataset import Dataset
from downwind.model.incident import FIRST_KINDS, Excuse, Mark, MarkKind
from downwind.model.partition import parse_partition
from downwind.store import catalog
from downwind.store.tables import AnyRow, batches, datasets, events, jobs, marks, stood, timeline

IS_FIRST = marks.c.kind.in_(sorted(kind.value for kind in FIRST_KINDS))


def any_since(db: Connection, start: datetime | None = None) -> bool:
    """Whether a mark stands, or has stood at any time from `start` on."""
    standing = stood(marks) if start is None else or_(stood(marks), marks.c.until >= start)
    return db.scalar(select(marks.c.id).where(standing).limit(1)) is not None


def standing(db: Connection) -> list[Mark]:
    return _load(db, [stood(marks)])


def near(
    db: Connection,
    dataset_ids: Iterable[int],
    job_ids: Iterable[int],
    start: datetime | None = None,
    end: datetime | None = None,
) -> list[Mark]:
    """The marks on these datasets or left by these jobs that stand, or stood between two instants."""
    places = [marks.c.dataset_id.in_(batch) for batch in batches(dataset_ids)]
    places += [marks.c.job_id.in_(batch) for batch in batches(job_ids)]
    return _load(db, [place & stood(marks, start, end) for place in places])


def leave(db: Connection, left: Sequence[Mark], at: datetime) -> None:
    if not left:
        return
    dataset_ids = catalog.dataset_ids(db, (mark.dataset for mark in left if mark.dataset), create=True)
    job_ids = {job: catalog.ensure_job(db, job) for job in {mark.job for mark in left} if job}
    rows = [
        {
            "incident_id": mark.incident,
            "kind": mark.kind.value,
            "dataset_id": dataset_ids[mark.dataset] if mark.dataset else None,
            "job_id": job_ids[mark.job] if mark.job else None,
            "instance": mark.instance,
            "columns": sorted(mark.columns),
            "partition": None if mark.partition is None else str(mark.partition),
            "logical_date": mark.logical_date,
            "written": mark.written,
            "excuse": mark.excuse and mark.excuse.value,
            "trail": mark.trail,
            "host_run": mark.host_run,
            "since": at,
        }
        for mark in left
    ]
    db.execute(insert(marks), rows)


def clear(db: Connection, cleared: Iterable[Mark], at: datetime) -> None:
    for batch in batches(mark.id for mark in cleared):
        db.execute(update(marks).where(marks.c.id.in_(batch)).values(until=at))


def clear_incident(db: Connection, incident: int, at: datetime, *, only_first: bool) -> None:
    which = [marks.c.incident_id == incident, stood(marks, at), *([IS_FIRST] if only_first else [])]
    db.execute(update(marks).where(*which).values(until=at))


def latest(db: Connection, incident: int) -> datetime | None:
    """When an incident's newest mark was left."""
    found: datetime | None = db.scalar(select(func.max(marks.c.since)).where(marks.c.incident_id == incident))
    return found


def rewind(db: Connection, to: datetime, job_ids: Collection[int] | None) -> None:
    """Undo what was done at or after an instant to the marks of these jobs, or of all. A person's marks stay."""
    for batch in [None] if job_ids is None else batches(job_ids):
        theirs = marks.c.job_id.is_not(None) if batch is None else marks.c.job_id.in_(batch)
        db.execute(update(marks).where(theirs, marks.c.until >= to).values(until=None))
        db.execute(delete(marks).where(theirs, stood(marks), marks.c.since >= to))
        by_them = events.c.job_id.is_not(None) if batch is None else events.c.job_id.in_(batch)
        db.execute(
            delete(timeline).where(timeline.c.event_id.in_(select(events.c.id).where(by_them, events.c.at >= to)))
        )


def _load(db: Connection, conditions: Iterable[ColumnElement[bool]]) -> list[Mark]:
    query = select(marks, datasets.c.namespace, datasets.c.name, jobs.c.name.label("job")).select_from(
        marks.outerjoin(datasets).outerjoin(jobs)
    )
    rows = {row.id: row for condition in conditions for row in db.execute(query.where(condition))}
    return [_mark(rows[id_]) for id_ in sorted(rows)]


def _mark(row: AnyRow) -> Mark:
    return Mark(
        row.incident_id,
        MarkKind(row.kind),
        Dataset(row.namespace, row.name) if row.dataset_id else None,
        row.job,
        row.instance,
        frozenset(row.columns),
        parse_partition(row.partition),
        row.logical_date,
        row.written,
        row.excuse and Excuse(row.excuse),
        tuple(Dataset(*step) for step in row.trail),
        row.host_run,
        row.id,
        row.since,
        row.until,
    )
