"""Keeping a hold from spending its run's retries, while a real failure in the same run keeps them."""

from __future__ import annotations

from collections.abc import Mapping

from dagster_downwind import internals
from dagster_downwind.internals import Step

MOST = "dagster/max_retries"
_SAVED, _FAILED = "downwind/max_retries", "downwind/failed"


def held(step: Step) -> None:
    """Each side writes its own tag and then reads the other's, so that steps in parallel agree."""
    if internals.retries_runs(step.instance) and _SAVED not in (tags := _tags(step)):
        most = tags.get(MOST) or str(internals.most_run_retries(step.instance))
        internals.tag_run(step.instance, step.run.run_id, {_SAVED: most, MOST: "0"})
    _restore_if_both(step)


def failed(step: Step) -> None:
    if internals.retries_runs(step.instance):
        internals.tag_run(step.instance, step.run.run_id, {_FAILED: "true"})
    _restore_if_both(step)


def as_asked(tags: Mapping[str, str]) -> dict[str, str]:
    """The limit that a run had before any hold."""
    return {MOST: most} if (most := tags.get(_SAVED) or tags.get(MOST)) else {}


def _restore_if_both(step: Step) -> None:
    if internals.retries_runs(step.instance) and {_SAVED, _FAILED} <= (tags := _tags(step)).keys():
        internals.tag_run(step.instance, step.run.run_id, as_asked(tags))


def _tags(step: Step) -> Mapping[str, str]:
    return (step.instance.get_run_by_id(step.run.run_id) or step.run).tags
