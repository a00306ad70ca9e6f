"""`with_downwind`. It opens no store and reads no file, since every process loads the definitions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dagster import (
    AssetSelection,
    DefaultSensorStatus,
    Definitions,
    SensorDefinition,
    SensorEvaluationContext,
    SensorResult,
)

from dagster_downwind import internals, stepping
from dagster_downwind.enrolment import RESOURCE_KEY, Enrolment
from dagster_downwind.resource import DownwindResource
from dagster_downwind.translator import DagsterDownwindTranslator
from downwind.errors import InputError


def with_downwind(
    defs: Definitions,
    *,
    translator: DagsterDownwindTranslator | None = None,
    store: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    sensor_interval: int = 15,
) -> Definitions:
    """The same definitions, recorded and gated, with the sensors that resume what is held."""
    if not isinstance(defs, Definitions):
        raise InputError(
            f"with_downwind takes a Definitions, not {type(defs).__name__}. "
            "Under @definitions, call it inside the function: return with_downwind(...)"
        )
    if not isinstance(translator, DagsterDownwindTranslator | None):
        raise InputError(f"translator must be an instance of DagsterDownwindTranslator, and is {translator!r}.")
    if RESOURCE_KEY in (defs.resources or {}):
        return defs
    enrolment = Enrolment(
        translator or DagsterDownwindTranslator(), None if store is None else os.fspath(store), config
    )
    instigators = [*(defs.schedules or ()), *(defs.sensors or ())]
    every = {
        job.name: job for job in [*(j for each in instigators for j in internals.targets_of(each)), *(defs.jobs or ())]
    }
    plain = [job for job in every.values() if internals.is_plain(job)]
    named = [job for job in every.values() if not internals.is_plain(job)]
    stepping.install(enrolment, plain)
    resources: dict[str, Any] = {RESOURCE_KEY: enrolment}
    resources |= {} if "downwind" in (defs.resources or {}) else {"downwind": DownwindResource()}
    return Definitions.merge(
        defs, Definitions(resources=resources, sensors=_sensors(enrolment, named, sensor_interval))
    )


def _sensors(enrolment: Enrolment, jobs: Sequence[Any], interval: int) -> list[SensorDefinition]:
    """A sensor can request either any assets or named jobs, and a job has configuration and an executor of its own."""
    names = frozenset(job.name for job in jobs)

    def downwind(context: SensorEvaluationContext) -> SensorResult:
        from dagster_downwind.sensor import evaluate

        return evaluate(enrolment, context, lambda job: job not in names, upkeep=True)

    def downwind_jobs(context: SensorEvaluationContext) -> SensorResult:
        from dagster_downwind.sensor import evaluate

        return evaluate(enrolment, context, lambda job: job in names, upkeep=False)

    made = [(downwind, {"asset_selection": AssetSelection.all()}, "Resumes held work and records killed steps.")]
    made += [(downwind_jobs, {"jobs": jobs}, "Resumes held assets in their own jobs.")] if jobs else []  # type: ignore[dict-item]
    return [
        SensorDefinition(
            look.__name__,
            evaluation_fn=look,
            minimum_interval_seconds=interval,
            default_status=DefaultSensorStatus.RUNNING,
            description=description,
            **target,  # type: ignore[arg-type]
        )
        for look, target, description in made
    ]
