"""Play the scenarios of the YAML files in this folder against the public client, each on a new store.

Every job under `jobs` first succeeds once, in order. Then each step is one of:

    succeed | fail | hold | skip: JOB, or {job: JOB, ...more arguments of record()}
    incident: {dataset: NAME, ...more arguments of open_incident()}
    resolve | dismiss: N        the Nth oldest incident that is not closed, from 0
    config: {...}               connect again with this configuration
    expect: {JOB: ACTION}       JOB@PARTITION checks one partition
    open: N                     how many incidents are not closed
    plan: [JOB, ...]            the recovery plan, in order
    labels: {DATASET: {COLUMN: [TAGS, SENSITIVITY]}}
"""

from contextlib import closing
from pathlib import Path

import pytest
import yaml

import downwind

STATUSES = {"succeed": "success", "fail": "failed", "hold": "held", "skip": "skipped"}
SCENARIOS = [
    pytest.param(scenario, id=f"{path.stem}: {scenario['name']}")
    for path in sorted(Path(__file__).parent.glob("*.yml"))
    for scenario in yaml.safe_load(path.read_text(encoding="utf-8"))
]


class Player:
    def __init__(self, scenario, store):
        self.store, self.jobs = store, scenario["jobs"]
        self.client = downwind.connect(store, config=scenario.get("config", {}))

    def close(self):
        self.client.close()

    def play(self, verb, value):
        match verb:
            case "succeed" | "fail" | "hold" | "skip":
                arguments = {"job": value} if isinstance(value, str) else dict(value)
                job = arguments.pop("job")
                lineage = self.jobs.get(job, {}) if verb == "succeed" else {}
                self.client.record(job, status=STATUSES[verb], **({"dialect": "postgres"} | lineage | arguments))
            case "incident":
                arguments = {"reason": "scenario"} | value
                self.client.open_incident(arguments.pop("dataset"), **arguments)
            case "resolve" | "dismiss":
                getattr(self.client, verb)(self.client.incidents()[value].id)
            case "config":
                self.client.close()
                self.client = downwind.connect(self.store, config=value)
            case "expect":
                assert {run: self.action(*run.split("@")) for run in value} == value
            case "open":
                assert len(self.client.incidents()) == value
            case "plan":
                assert [step.job for step in self.client.recovery_plan()] == value
            case "labels":
                for dataset, columns in value.items():
                    assert {column: self.labels(dataset, column) for column in columns} == columns
            case _:
                raise ValueError(f"There is no step named {verb}.")

    def action(self, job, partition=None):
        return str(self.client.check(job, partition=partition).action)

    def labels(self, dataset, column):
        labels = self.client.labels(dataset, column=column)
        return [sorted(labels.tags), labels.sensitivity]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_step_gives_what_the_scenario_expects(scenario, store):
    with closing(Player(scenario, store)) as player:
        for job in scenario["jobs"]:
            player.play("succeed", job)
        for number, step in enumerate(scenario["steps"], 1):
            print(f"Step {number}: {step}")  # pytest shows this after a failure
            ((verb, value),) = step.items()
            player.play(verb, value)
