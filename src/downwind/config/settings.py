"""The configuration's keys, and the settings that they give each job and dataset."""

from __future__ import annotations

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from downwind.model.dataset import Dataset, parse_dataset
from downwind.model.moment import parse_duration
from downwind.model.verdict import Mode, OnTimeout


def _duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration("0s" if value in (0, "0") else str(value))


def _time_of_day(text: str) -> str:
    found = re.fullmatch(r"(?:[01]?\d|2[0-3]):[0-5]\d(?: +(\S+))?", text)
    try:
        if found and (found[1] in (None, "UTC") or ZoneInfo(found[1])):
            return text
    except (KeyError, ValueError, OSError):
        pass
    raise ValueError(f'{text!r} is not a time of day. Write it as "09:00 UTC" or "09:00 Europe/Paris".')


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        return {} if given is None else given


class Waiting(Section):
    mode: Mode = Mode.WARN
    at_risk: Literal["block", "warn"] = "block"
    max_wait: Duration = timedelta(hours=6)
    on_timeout: OnTimeout = OnTimeout.FAIL
    on_error: Literal["run", "block"] = "run"


class GateSettings(Waiting):
    retire_after: Annotated[Duration, Field(gt=timedelta())] = timedelta(days=45)


class JobSettings(Waiting):
    owner: str = ""
    soft: Names = ()
    tolerate: Duration = timedelta()


class Stop(Section):
    tags: Names = ()
    sensitivity: Text | None = None  # the highest level that passes
    reason: Text


class Labelling(Section):
    tags: Names = ()
    sensitivity: Text | None = None
    stop: Stop | None = None


class DatasetSettings(Labelling):
    owner: str = ""
    ignore: bool = False
    columns: dict[Text, Labelling] = Field(default_factory=dict)


class Masking(Section):
    functions: Annotated[Names, Field(min_length=1)]
    drop: Names = ()
    add: Names = ()
    sensitivity: Text | None = None


class Policy(Section):
    deny: Annotated[Names, Field(min_length=1)]
    within: Annotated[Names, Field(alias="in", min_length=1)]


class Consumer(Section):
    kind: Literal["dashboard", "ml_model", "application", "external_product", "regulatory_report"] = "dashboard"
    reads: Names
    owner: str = ""
    tier: Literal["critical", "standard", "experimental"] = "standard"
    ready_by: Annotated[Text, AfterValidator(_time_of_day)] | None = None


class Owner(Section):
    notify: Names = ()


class Config(Section):
    version: Literal[1] = 1
    gate: GateSettings = Field(default_factory=GateSettings)
    jobs: dict[Text, JobSettings] = Field(default_factory=dict)
    datasets: dict[Text, DatasetSettings] = Field(default_factory=dict)
    sensitivity_levels: Annotated[Names, Field(min_length=1)] = ("public", "internal", "confidential", "restricted")
    masking: tuple[Masking, ...] = ()
    policies: tuple[Policy, ...] = ()
    consumers: dict[Text, Consumer] = Field(default_factory=dict)
    owners: dict[Text, Owner] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_can_be_read(self) -> Self:
        for key in self.dataset_keys():
            _pattern(key)
        return self

    def for_job(self, job: str) -> JobSettings:
        """The gate's settings, overlaid by each matching key in turn."""
        merged = {name: getattr(self.gate, name) for name in Waiting.model_fields}
        for key, settings in self.jobs.items():
            if matches_job(key, job):
                merged |= {name: getattr(settings, name) for name in settings.model_fields_set}
        return JobSettings.model_construct(**merged)

    def for_dataset(self, dataset: Dataset) -> list[DatasetSettings]:
        return [settings for key, settings in self.datasets.items() if matches_dataset(key, dataset)]

    def ignores(self, dataset: Dataset) -> bool:
        return bool(self._last_said(dataset, "ignore"))

    def owner_of(self, dataset: Dataset) -> str:
        return self._last_said(dataset, "owner") or ""

    def dataset_keys(self) -> list[str]:
        """Every dataset name or pattern that the configuration mentions."""
        return [
            *self.datasets,
            *(name for job in self.jobs.values() for name in job.soft),
            *(name for policy in self.policies for name in policy.within),
            *(name for consumer in self.consumers.values() for name in consumer.reads),
        ]

    def _last_said(self, dataset: Dataset, setting: str) -> Any:
        said = [(key, found) for key, found in self.datasets.items() if setting in found.model_fields_set]
        return next((getattr(found, setting) for key, found in reversed(said) if matches_dataset(key, dataset)), None)


def matches_job(key: str, job: str) -> bool:
    return key == job or fnmatchcase(job, key)


def matches_dataset(key: str, dataset: Dataset) -> bool:
    """Whether `key`, a name or a pattern, is the dataset's last whole parts. A URI must match whole.

    >>> matches_dataset("audit.*", Dataset("default", "shop.audit.runs"))
    True
    >>> matches_dataset("users", Dataset("default", "raw.app_users"))
    False
    """
    return _pattern(key).search(dataset.uri if "://" in key else dataset.name) is not None


@lru_cache(maxsize=65536)
def _pattern(key: str) -> re.Pattern[str]:
    dataset = parse_dataset(key).undated()
    start, name = ("^", dataset.uri) if "://" in key else ("(?:^|[./])", dataset.name)
    return re.compile(start + ".*".join(map(re.escape, re.split(r"\*+", name))).replace(r"\?", ".") + "$", re.I)
