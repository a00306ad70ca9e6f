"""The `schema` argument of `analyze_sql`, whose names may be in any case, with or without the defaults."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from downwind.errors import SqlError
from downwind.model.dataset import Dataset

_QUOTES = str.maketrans("", "", '"`[]')
_SHAPE = 'The schema must look like {"db.schema.table": {"column": "type"}}.'


class GivenSchema:
    def __init__(self, tables: Mapping[str, Mapping[str, str]], defaults: Sequence[str]) -> None:
        if not isinstance(tables, Mapping) or not all(isinstance(name, str) for name in tables):
            raise SqlError(_SHAPE)
        self._exact = tables
        self._defaults = [name.lower() for name in defaults]
        self._folded: dict[str, Mapping[str, str]] | None = None

    def columns_of(self, dataset: Dataset) -> Mapping[str, str] | None:
        name = str(dataset)
        columns = self._exact[name] if name in self._exact else self._find(name.lower())
        if columns is None:
            return None
        if not isinstance(columns, Mapping) or not isinstance(next(iter(columns), ""), str):
            raise SqlError(_SHAPE)
        return columns

    def tables_matching(self, wildcard: Dataset) -> list[Dataset]:
        """Return the given tables that a name such as `d.events_*` stands for."""
        prefix = wildcard.name.removesuffix("*")
        starts = [prefix.lower().split(".", count)[-1] for count in range(len(self._defaults) + 1)]
        names = (key.translate(_QUOTES) for key in self._exact)
        ends = {name[len(start) :] for name in names for start in starts if name.lower().startswith(start)}
        shards = [wildcard._replace(name=prefix + end) for end in sorted(ends) if "." not in end]
        return [] if "*" in ends else [shard for shard in shards if self.columns_of(shard)]

    def _find(self, name: str) -> Mapping[str, str] | None:
        if self._folded is None:
            self._folded = {key.translate(_QUOTES).lower(): columns for key, columns in self._exact.items()}
        shorter = name
        for default in self._defaults:
            if shorter not in self._folded:
                shorter = shorter.removeprefix(f"{default}.")
        if shorter in self._folded:
            return self._folded[shorter]
        longer = [columns for key, columns in self._folded.items() if key.endswith(f".{name}")]
        return longer[0] if len(longer) == 1 else None
