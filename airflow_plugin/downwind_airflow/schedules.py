"""The longest gap between the runs of a DAG's timetable."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from typing import Any

from croniter import croniter  # type: ignore[import-untyped]

_START = datetime(2023, 12, 31, tzinfo=UTC)  # fixed, so that every run of a DAG reports the same interval
_RUNS_ASKED_FOR = 13
_ALIASES = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
}


def longest_gap(timetable: Any) -> timedelta | None:
    """Return the longest gap between scheduled runs, or None for a DAG that only people or assets start."""
    if (inner := getattr(timetable, "timetable", None)) is not None:  # AssetOrTimeSchedule
        return longest_gap(inner)
    if hasattr(timetable, "next_dagrun_info"):
        return _longest_between(list(islice(_run_times(timetable), _RUNS_ASKED_FOR)))
    if parts := getattr(timetable, "timetables", None):  # each one's gaps are shortened by the others' runs
        return min(filter(None, map(longest_gap, parts)), default=None)
    if expression := getattr(timetable, "expression", None):
        return _longest_cron_gap(expression)
    if delta := getattr(timetable, "delta", None):
        return _longest_between([_START + delta * step for step in range(_RUNS_ASKED_FOR)])
    return _longest_between(sorted(getattr(timetable, "event_dates", ())))


def _longest_cron_gap(expression: str) -> timedelta:
    """Walk the days and the times of day apart, since a year of a frequent schedule has too many runs."""
    minute, hour, day, month, weekday = _ALIASES.get(expression, expression).split()[:5]
    hours, minutes = croniter.expand(f"{minute} {hour} * * *")[0][1::-1]
    times = sorted(
        timedelta(hours=int(each_hour), minutes=int(each_minute))
        for each_hour in (range(24) if hours == ["*"] else hours)
        for each_minute in (range(60) if minutes == ["*"] else minutes)
    )
    cycle = timedelta(days=7 if day == month == "*" and set(weekday.lower()).isdisjoint("#l") else 366)
    days: list[datetime] = []
    for each in croniter(f"0 0 {day} {month} {weekday}", _START).all_next(datetime):
        days.append(each)
        if each - days[0] >= cycle:
            break
    overnight = max(later - earlier for earlier, later in pairwise(days)) - (times[-1] - times[0])
    return max([overnight, *(later - earlier for earlier, later in pairwise(times))])


def _run_times(timetable: Any) -> Iterator[datetime]:
    """Ask a timetable of the user's own for its next runs, as the scheduler does."""
    import pendulum
    from airflow.timetables.base import TimeRestriction

    restriction, interval = TimeRestriction(pendulum.now("UTC"), None, catchup=True), None
    while info := timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction):
        interval = info.data_interval
        yield info.run_after


def _longest_between(times: list[datetime]) -> timedelta | None:
    seconds = max(((later - earlier).total_seconds() for earlier, later in pairwise(times)), default=0)
    return timedelta(seconds=seconds) if seconds > 0 else None
