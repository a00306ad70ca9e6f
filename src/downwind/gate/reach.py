"""How marks travel down the graph, and which of them reach a job."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from downwind.config.settings import Config, matches_dataset
from downwind.graph.subgraph import Partitioning, Subgraph, carry, misnamed, only_emptied
from downwind.model.dataset import Dataset
from downwind.model.flow import RESULT, STAR, Flow, WriteMode
from downwind.model.incident import WHOLE, Excuse, Incident, Mark, MarkKind
from downwind.model.partition import Partition, Range, meet
from downwind.model.run import JobFlow


@dataclass(frozen=True, slots=True)
class Reach:
    """A mark, as far as it has travelled."""

    mark: Mark
    dataset: Dataset
    columns: frozenset[str]
    partition: Partition | None
    excuse: Excuse | None
    at_risk: bool = False
    previous: Reach | None = None

    @property
    def path(self) -> tuple[Dataset, ...]:
        path: list[Dataset] = []
        step: Reach | None = self
        while step:
            path += [] if path[-1:] == [step.dataset] else [step.dataset]
            step = step.previous
        return (*self.mark.trail, *reversed(path))


class Asker(NamedTuple):
    """One run of a job, about to start or just ended."""

    job: str
    flows: Sequence[Flow]
    partition: Partition | None = None
    stood_failed: bool = False


class Arrival(NamedTuple):
    """A mark at one of a job's inputs, and what the flow that reads it makes of it."""

    at_input: Reach
    at_output: Reach
    flow: Flow
    repair: bool
    through: str | None = None


class Terrain:
    """The graph under one configuration, with the marks on it."""

    def __init__(
        self, graph: Subgraph, marks: Iterable[Mark], incidents: Mapping[int, Incident], config: Config
    ) -> None:
        self.graph, self.marks, self.incidents = graph, tuple(marks), incidents
        self.settings = cache(config.for_job)
        self.carries: Callable[[Dataset], bool] = cache(lambda dataset: not config.ignores(dataset))
        self._downstream = cache(lambda job: graph.downstream_jobs(job, self.carries))
        self._run_after = cache(graph.run_after)
        self._reached: dict[Dataset, list[Reach]] | None = None

    def stands_failed(self, job: str) -> bool:
        return any(mark.job == job and mark.kind is MarkKind.FAILED for mark in self.marks)

    def reached(self) -> Mapping[Dataset, list[Reach]]:
        """Every dataset that is marked or at risk."""
        if self._reached is None:
            self._reached = {}
            for mark in self.marks:
                for reach in self._spread(mark):
                    self._reached.setdefault(reach.dataset, []).append(reach)
        return self._reached

    def arrivals(self, asker: Asker) -> list[Arrival]:
        """The marks that reach a job. One that only empties a table takes those of the jobs that fill it."""
        found = list(self._arrivals(asker))
        fillers = {
            job for table in only_emptied(asker.flows) if self.carries(table) for job in self.graph.fillers(table)
        }
        for job in sorted(fillers - {asker.job}):
            flows = [item.flow for item in self.graph.flows_of[job]]
            found += [
                arrival._replace(through=job, repair=arrival.repair or self._is_repair(arrival.at_input.mark, asker))
                for arrival in self._arrivals(Asker(job, flows, asker.partition, self.stands_failed(job)))
                if not self._is_own(arrival.at_input.mark, asker.job)
            ]
        return found

    def inherited(self, asker: Asker) -> tuple[list[Reach], set[int]]:
        """What a run's outputs take from the marks on its inputs, and the incidents whose data it read."""
        kept = [m for m in self.marks if not self._is_own(m, asker.job) and not self._is_repair(m, asker)]
        own = Subgraph(JobFlow(asker.job, "", flow) for flow in asker.flows)
        outputs: list[Reach] = []
        consumed: set[int] = set()

        def onward(reach: Reach) -> Iterator[Reach | None]:
            for item in self.graph.readers[reach.dataset]:
                if item.flow.mode is WriteMode.VIEW:
                    yield self._cross(reach, item, None)
            for item in own.readers[reach.dataset]:
                if item.flow.mode is not WriteMode.VIEW and (output := self._enter(reach, item.flow, asker)):
                    consumed.add(reach.mark.incident)
                    outputs.extend([output] if item.flow.fills and self.carries(output.dataset) else [])
                    yield output

        for mark in kept:
            deque(self._walk(mark, onward), maxlen=0)
        return outputs, consumed

    def _arrivals(self, asker: Asker) -> Iterator[Arrival]:
        for flow in asker.flows:
            for source in sorted(flow.sources):
                for reach in self.reached().get(source, ()):
                    if not self._is_own(reach.mark, asker.job) and (output := self._enter(reach, flow, asker)):
                        yield Arrival(reach, output, flow, self._is_repair(reach.mark, asker))

    def _is_own(self, mark: Mark, job: str) -> bool:
        return job in (mark.job, self.incidents[mark.incident].job)

    def _is_repair(self, mark: Mark, asker: Asker) -> bool:
        """Whether holding the job for this mark could keep the mark from ever being cleared."""
        if mark.kind in (MarkKind.CHECK, MarkKind.PERSON):
            if mark.dataset and not self._behind_views(mark.dataset).isdisjoint(flow.target for flow in asker.flows):
                return True
        elif mark.dataset in replaced(asker.flows) - {flow.target for flow in asker.flows if flow.read_first}:
            return True
        if mark.job is None or mark.job not in self._downstream(asker.job):
            return False
        if not mark.first or mark.job in self._run_after(asker.job):
            return True
        return mark.kind is MarkKind.FAILED and asker.stood_failed

    def _behind_views(self, dataset: Dataset) -> set[Dataset]:
        """A dataset and, if it is a view, the tables and views that it shows."""
        found, pending = {dataset}, [dataset]
        while pending:
            if self.graph.is_view(view := pending.pop()):
                fresh = {source for item in self.graph.writers[view] for source in item.flow.sources} - found
                found |= fresh
                pending += fresh
        return found

    def _spread(self, mark: Mark) -> Iterator[Reach]:
        def onward(reach: Reach) -> Iterator[Reach | None]:
            for item in self.graph.readers[reach.dataset]:
                yield self._cross(reach, item, self._partitioning(item.job).latest)
            if STAR not in reach.columns:
                for item in self.graph.writers[reach.dataset]:
                    # An UPDATE does not wait for its own target, but it does move values between columns.
                    if reach.dataset not in item.flow.sources and not item.flow.opaque:
                        moved = carry(item.flow, reach.dataset, reach.columns)
                        yield replace(reach, columns=moved, at_risk=True, previous=reach) if moved else None

        return self._walk(mark, onward)

    def _walk(self, mark: Mark, onward: Callable[[Reach], Iterable[Reach | None]]) -> Iterator[Reach]:
        """Breadth first, so that each path is a shortest one. A dataset is met again only with new columns."""
        if mark.dataset is None:
            return
        seen: dict[tuple[object, ...], frozenset[str]] = {}
        pending = deque([Reach(mark, mark.dataset, mark.columns, mark.partition, mark.excuse)])
        while pending:
            reach = pending.popleft()
            key = reach.dataset, reach.partition, reach.excuse, reach.at_risk
            known = seen.get(key, frozenset())
            if reach.dataset == RESULT or STAR in known or reach.columns <= known or not self.carries(reach.dataset):
                continue
            seen[key] = known | reach.columns
            yield reach
            pending.extend(filter(None, onward(reach)))

    def _enter(self, reach: Reach, flow: Flow, asker: Asker) -> Reach | None:
        if not meet(reach.partition, asker.partition):
            return None
        return self._cross(reach, JobFlow(asker.job, "", flow), asker.partition)

    def _cross(self, reach: Reach, item: JobFlow, like: Partition | None) -> Reach | None:
        """Take a mark through one flow of a job whose partitions are like `like`."""
        flow = item.flow
        if not (columns := carry(flow, reach.dataset, reach.columns)):
            return None
        if STAR not in columns and misnamed(flow, self.graph):
            columns = WHOLE
        partition, excuse, view = reach.partition, reach.excuse, flow.mode is WriteMode.VIEW
        if soft := self.settings(item.job).soft:
            read = self._behind_views(reach.dataset).intersection(reach.path)
            excuse = excuse or (
                Excuse.SOFT if any(matches_dataset(key, each) for key in soft for each in read) else None
            )
        if not view and type(partition) is not type(like):
            if like is None and isinstance(partition, Range) and self._is_old_hole(reach.mark, partition):
                excuse = excuse or Excuse.OLD_HOLE
            partition = None
        return Reach(reach.mark, flow.target, columns, partition, excuse, reach.at_risk or not view, reach)

    def _is_old_hole(self, mark: Mark, hole: Range) -> bool:
        writers = self.graph.fillers(mark.dataset) if mark.dataset else []
        starts = (self._partitioning(job).newest_success for job in ([mark.job] if mark.job in writers else writers))
        return any(start and start >= hole.end for start in starts)

    def _partitioning(self, job: str | None) -> Partitioning:
        return self.graph.partitioning.get(job or "", Partitioning())


def replaced(flows: Sequence[Flow]) -> set[Dataset]:
    """The tables that these flows replace from some input."""
    fed = {flow.target for flow in flows if flow.fills and flow.sources - {flow.target}}
    return {flow.target for flow in flows if flow.mode is WriteMode.REPLACE} & fed
