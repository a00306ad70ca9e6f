"""Recording the work that a run did not do: what failed, and what waits behind a failure or a hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from dagster_downwind.work import Unit, Work
from downwind.client.admission import note
from downwind.errors import StoreError
from downwind.gate.wording import listed
from downwind.model.flow import Flow
from downwind.model.run import Job, Status
from downwind.model.verdict import Decision, Mode, Outcome
from downwind.store import decisions


def record_failure(
    work: Work,
    unfinished: Sequence[Unit],
    at: datetime,
    *,
    attempt: int | str,
    failed_checks: Collection[Unit] = (),
    flows_of: Callable[[Unit], Sequence[Flow]] = lambda _: (),
) -> None:
    """Of one step's unfinished assets, those built from another of them, or from a failed check, are only held."""
    for unit in unfinished:
        causes = [other for other in work.above(unit) if other in unfinished or other in failed_checks]
        causes = [cause for cause in causes if not cause.is_check or cause in failed_checks]
        if unit.is_check:
            # A check that could not run has found nothing, and one whose step never got to it has not failed.
            if all(other.is_check for other in unfinished) and not failed_checks:
                for run in work.runs(unit, Status.FAILED, at, attempt):
                    work.host.report(replace(run, faults=()))
        elif causes:
            record_waiting(work, unit, causes, at + datetime.resolution * unfinished.index(unit), failure=True)
        else:
            for run in work.runs(unit, Status.FAILED, at, attempt):
                work.host.report(replace(run, flows=tuple(flows_of(unit))))


def record_behind(work: Work, stopped: Sequence[Unit], at: datetime, *, failure: bool, whole_step: bool = True) -> None:
    for place, (unit, causes) in enumerate(work.behind(stopped, whole_step=whole_step), len(stopped) + 1):
        record_waiting(work, unit, causes, at + datetime.resolution * place, failure=failure)


def record_waiting(work: Work, unit: Unit, causes: Sequence[Unit], at: datetime, *, failure: bool) -> None:
    """It is started again once its causes have run. After a failure, that is so only for an asset that may be held."""
    host, after = work.host, {cause.job for cause in causes}
    runs = [replace(run, cause=causes[0].job) for run in work.runs(unit, Status.HELD, at)]
    for run in runs:
        host.report(replace(run, run_id=f"{run.run_id} behind {run.cause}"))
    earlier = None
    with suppress(StoreError), host.read() as db:
        earlier = decisions.of_run(db, runs[0])
    earlier = earlier if earlier and earlier.outcome is Outcome.HELD else None
    if earlier or not failure or (unit.key and host.config().for_job(unit.job).mode is Mode.BLOCK):
        after |= (earlier and earlier.run.facts and earlier.run.facts.after) or set()
        waiting = replace(runs[0], status=Status.RUNNING, facts=Job(unit.job, host.name, after=frozenset(after)))
        note(host, Decision(waiting, Outcome.HELD, f"Held: {unit.job} waits for {listed(sorted(after))} in its run."))
