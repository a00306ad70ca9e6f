"""Many marks taken through the graph in one walk. An outage leaves hundreds, and they mostly go the same way."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from downwind.model.dataset import Dataset
from downwind.model.incident import Excuse, Mark
from downwind.model.partition import Partition


class Reach(NamedTuple):
    """A place that marks have got to, and the state that they are in there."""

    dataset: Dataset
    column: str  # or `STAR`
    partition: Partition | None
    excuse: Excuse | None
    old_hole: bool = False
    at_risk: bool = False
    showing: Dataset | None = None  # on a view, the table that the marks came from


class Spread:
    """Each reach has its marks as the bits of one integer."""

    def __init__(
        self,
        marks: Sequence[Mark],
        starts: Callable[[Mark], Iterable[Reach]],
        onward: Callable[[Reach], Iterable[Reach]],
    ) -> None:
        self._marks = marks
        self._index = {mark.id: index for index, mark in enumerate(marks)}
        self._started: dict[Reach, int] = defaultdict(int)
        self._bits: dict[Reach, int] = defaultdict(int)
        self._before: dict[Reach, list[Reach]] = defaultdict(list)
        self.at: dict[Dataset, list[Reach]] = {}
        for index, mark in enumerate(marks):
            for reach in starts(mark):
                self._started[reach] |= 1 << index
        self._bits.update(self._started)
        following: dict[Reach, list[Reach]] = {}
        pending, queued = deque(self._started), set(self._started)
        while pending:
            queued.remove(reach := pending.popleft())
            if reach not in following:
                self.at.setdefault(reach.dataset, []).append(reach)
                following[reach] = list(dict.fromkeys(onward(reach)))
                for later in following[reach]:
                    self._before[later].append(reach)
            for later in following[reach]:
                if self._bits[reach] & ~self._bits[later]:
                    self._bits[later] |= self._bits[reach]
                    if later not in queued:
                        queued.add(later)
                        pending.append(later)

    def marks(self, reach: Reach) -> Iterator[Mark]:
        bits = self._bits[reach]
        while bits:
            yield self._marks[(bits & -bits).bit_length() - 1]
            bits &= bits - 1

    def path(self, mark: Mark, end: Reach) -> tuple[Dataset, ...]:
        """From the incident's source, by the mark's own trail and then by a shortest way."""
        bit = 1 << self._index[mark.id]
        toward: dict[Reach, Reach | None] = {end: None}
        pending = deque([end])
        while not self._started.get(pending[0], 0) & bit:
            for earlier in self._before[reach := pending.popleft()]:
                if self._bits[earlier] & bit and earlier not in toward:
                    toward[earlier] = reach
                    pending.append(earlier)
        path: list[Dataset] = []
        step: Reach | None = pending[0]
        while step:
            path += [] if path[-1:] == [step.dataset] else [step.dataset]
            step = toward[step]
        return (*mark.trail, *path)
