"""The state of things: what is broken, who is affected and what to run next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy import Connection

from downwind.client.terrain import of_all_marks, with_override
from downwind.config.settings import Config, matches_dataset
from downwind.gate.reach import Asker, Terrain
from downwind.gate.verdict import judge
from downwind.model.dataset import Dataset
from downwind.model.incident import Incident, Mark
from downwind.model.moment import now
from downwind.model.verdict import Action, Override, Step, Verdict
from downwind.store import controls, decisions, subgraphs

_TIERS = ("critical", "standard", "experimental")


@dataclass(frozen=True, slots=True)
class Affected:
    verdict: Verdict
    owner: str
    waiting: int  # how many of its runs are held now


@dataclass(frozen=True, slots=True)
class ReachedConsumer:
    name: str
    kind: str
    tier: str
    owner: str
    datasets: tuple[Dataset, ...]


@dataclass(frozen=True, slots=True)
class Overview:
    incidents: tuple[Incident, ...]
    marks: tuple[Mark, ...]
    jobs: tuple[Affected, ...]
    consumers: tuple[ReachedConsumer, ...]
    plan: tuple[Step, ...]
    overrides: tuple[Override, ...]
    known_jobs: int


def overview(db: Connection, config: Config) -> Overview:
    terrain, instant = of_all_marks(db, config), now()
    overrides = controls.overrides_in_force(db, instant)
    waiting = [decision.run.job for decision in decisions.waiting(db)]
    jobs = []
    for name, job in sorted(terrain.graph.jobs.items()):
        verdict = with_override(judge(terrain, _asker(terrain, name), instant), overrides)
        if verdict.findings:
            jobs.append(Affected(verdict, terrain.settings(name).owner or job.owner, waiting.count(name)))
    return Overview(
        tuple(oldest_first(terrain.incidents.values())),
        terrain.marks,
        tuple(sorted(jobs, key=lambda job: job.verdict.action is not Action.BLOCK)),
        tuple(consumers_of(terrain.spread.at, config)),
        tuple(recovery_plan(terrain)),
        tuple(overrides),
        len(subgraphs.everything(db)),
    )


def recovery_plan(terrain: Terrain) -> list[Step]:
    if not terrain.marks:
        return []
    from downwind.gate.recovery import plan

    return plan(terrain)


def oldest_first(incidents: Iterable[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda incident: (incident.opened_at, incident.id))


def consumers_of(datasets: Iterable[Dataset], config: Config) -> Iterator[ReachedConsumer]:
    """The declared consumers that read any of these, the most critical first."""
    known = sorted(datasets)
    for name, consumer in sorted(config.consumers.items(), key=lambda item: (_TIERS.index(item[1].tier), item[0])):
        if read := tuple(d for d in known if any(matches_dataset(key, d) for key in consumer.reads)):
            yield ReachedConsumer(name, consumer.kind, consumer.tier, consumer.owner, read)


def _asker(terrain: Terrain, job: str) -> Asker:
    return Asker(job, [item.flow for item in terrain.graph.flows_of[job]], None, terrain.stands_failed(job))
