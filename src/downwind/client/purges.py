"""Decide whether a run that failed or was held would only have purged rows, so that its tables are still whole."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import Connection

from downwind.gate.lineage import expected
from downwind.gate.purges import only_removes_rows, purged_tables
from downwind.model.run import JobFlow, Run, Status
from downwind.store import catalog, run_log, table_users, timings


def is_purge(db: Connection, job_id: int, run: Run, known: Sequence[JobFlow]) -> bool:
    """Return whether the job only removes some rows, and no later task of its DAG fills those tables again."""
    tables = purged_tables(expected(known, run))
    if not tables or not _is_all_work_known(db, run):
        return False
    writes = table_users.load_writes(db, tables, run.ended_at)
    fillers = {item.job for item in writes if item.flow.fills and not only_removes_rows(item.flow)} - {run.job}
    if run.host_run:
        return fillers.isdisjoint(table_users.find_later_jobs(db, job_id))
    return not _first_ran_later(db, run.job, {job for job in fillers if _dag_of(job) == _dag_of(run.job)})


def _is_all_work_known(db: Connection, run: Run) -> bool:
    """Return False for a task whose code has only been seen to fail, since it may have stopped before an INSERT."""
    if not run.host_run or any(flow.sql for flow in run.declared or ()):
        return True
    return bool(run_log.latest(db, run.job, [Status.SUCCESS], run.ended_at))


def _first_ran_later(db: Connection, job: str, others: set[str]) -> bool:
    """Return whether another job first succeeded after this one. With no host, that is the only known order."""
    histories = timings.histories(db, catalog.job_ids(db, [job, *others]))
    first = histories.pop(job).first_end
    return first is not None and any(other.first_end and other.first_end > first for other in histories.values())


def _dag_of(job: str) -> str:
    return job.partition(".")[0] if "." in job else ""
