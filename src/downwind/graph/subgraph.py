"""A part of the lineage graph, indexed for walking."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from downwind.model.dataset import Dataset
from downwind.model.flow import RESULT, STAR, Flow, WriteMode
from downwind.model.incident import WHOLE
from downwind.model.partition import Partition
from downwind.model.run import Job, JobFlow


class Partitioning(NamedTuple):
    """What a job's runs say of how it is partitioned."""

    latest: Partition | None = None
    newest_success: datetime | None = None  # the start of the newest range that succeeded


class Subgraph:
    """What a file says of a table is left out once some run has been seen to fill it."""

    def __init__(
        self,
        flows: Iterable[JobFlow],
        jobs: Mapping[str, Job] | None = None,
        partitioning: Mapping[str, Partitioning] | None = None,
    ) -> None:
        given = list(flows)
        seen = {item.flow.target for item in given if item.observed and item.flow.fills}
        self.flows = tuple(item for item in given if not (item.scanned and item.flow.target in seen))
        self.jobs = jobs or {}
        self.partitioning = partitioning or {}
        self.readers: dict[Dataset, list[JobFlow]] = defaultdict(list)
        self.writers: dict[Dataset, list[JobFlow]] = defaultdict(list)
        self.flows_of: dict[str, list[JobFlow]] = defaultdict(list)
        self._next: dict[str, list[str]] = defaultdict(list)
        for item in self.flows:
            self.flows_of[item.job].append(item)
            if item.flow.target != RESULT:
                self.writers[item.flow.target].append(item)
            for source in item.flow.sources:
                self.readers[source].append(item)
        for job in self.jobs.values():
            for earlier in job.after or ():
                self._next[earlier].append(job.name)

    def job(self, name: str) -> Job:
        return self.jobs.get(name) or Job(name)

    def is_view(self, dataset: Dataset) -> bool:
        modes = {item.flow.mode for item in self.writers[dataset] if item.flow.fills}
        return modes == {WriteMode.VIEW}

    def fillers(self, dataset: Dataset) -> list[str]:
        return sorted({item.job for item in self.writers[dataset] if item.flow.fills})

    def run_after(self, job: str) -> set[str]:
        """The jobs that the host will not start until this one has run."""
        return {name for name in _closure(job, self._next.__getitem__) if isinstance(name, str)}

    def downstream_jobs(self, job: str, carries: Callable[[Dataset], bool]) -> set[str]:
        """The jobs that can be kept waiting by this one, through the data or the host's order."""

        def following(node: str | Dataset) -> Iterable[str | Dataset]:
            if isinstance(node, Dataset):
                return [item.job for item in self.readers[node]] if carries(node) else []
            return [*self._next[node], *(item.flow.target for item in self.flows_of[node])]

        return {node for node in _closure(job, following) if isinstance(node, str)}

    def upstream_first(self, job: str) -> list[str]:
        """The jobs upstream of this one, each after those that it depends on."""

        def before(name: str) -> Iterator[str]:
            flows = [item.flow for item in self.flows_of[name]]
            inputs = {dataset for flow in flows for dataset in flow.sources} | only_emptied(flows)
            return iter(
                sorted({item.job for d in inputs for item in self.writers[d]} | (self.job(name).after or set()))
            )

        order, seen, stack = [], {job}, [(job, before(job))]
        while stack:
            if (earlier := next((name for name in stack[-1][1] if name not in seen), None)) is None:
                order.append(stack.pop()[0])
            else:
                seen.add(earlier)
                stack.append((earlier, before(earlier)))
        return order[:-1]


def only_emptied(flows: Iterable[Flow]) -> set[Dataset]:
    """The tables that a job empties, if it fills none."""
    writing = [flow for flow in flows if flow.target != RESULT]
    return set() if any(flow.fills for flow in writing) else {flow.target for flow in writing}


def carry(flow: Flow, source: Dataset, columns: frozenset[str]) -> frozenset[str]:
    """The target's columns that depend on these of a source: none, some or `WHOLE`."""
    if STAR in columns or flow.opaque:
        return WHOLE
    reached: set[str] = set()
    for edge in flow.edges:
        if edge.source.dataset != source:
            continue
        hit = columns - edge.excluded if edge.source.name == STAR else columns & {edge.source.name}
        if hit and edge.by_name:
            reached |= hit
        elif hit and edge.target.name == STAR:
            return WHOLE
        elif hit:
            reached.add(edge.target.name)
    return frozenset(reached)


def misnamed(flow: Flow, graph: Subgraph) -> bool:
    """Whether the names guessed for an INSERT's columns are not the ones that the table's readers use."""
    if not flow.positional:
        return False
    guessed = {edge.target.name for edge in flow.edges if edge.direct or edge.target.name != STAR}
    edges = (edge for item in graph.readers[flow.target] for edge in item.flow.edges)
    used = {edge.source.name for edge in edges if edge.source.dataset == flow.target} - {STAR}
    return STAR not in guessed and not used <= guessed


def _closure(start: str, following: Callable[..., Iterable[str | Dataset]]) -> Iterator[str | Dataset]:
    seen: set[str | Dataset] = {start}
    pending: list[str | Dataset] = [start]
    while pending:
        for node in following(pending.pop()):
            if node not in seen:
                seen.add(node)
                pending.append(node)
                yield node
