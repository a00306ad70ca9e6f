"""Dagster's partitions as Downwind's: a span of time windows is one range, and any other key is itself."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC

from dagster import (
    AssetKey,
    AssetSpec,
    DagsterInstance,
    IdentityPartitionMapping,
    PartitionsDefinition,
    TimeWindowPartitionMapping,
    TimeWindowPartitionsDefinition,
)

from dagster_downwind import internals
from downwind.model.partition import Partition, Range, parse_partition

KEY = "dagster/partition"
_START, _END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"


def partition_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in tags.items() if name in (KEY, _START, _END) or name.startswith(f"{KEY}/")}


def partitions_of(
    definition: PartitionsDefinition | None, tags: Mapping[str, str], instance: DagsterInstance
) -> list[Partition | None]:
    first, last = tags.get(KEY) or tags.get(_START), tags.get(KEY) or tags.get(_END)
    if definition is None or not first or not last:
        return [None]
    if isinstance(definition, TimeWindowPartitionsDefinition):
        start, end = (
            definition.time_window_for_partition_key(first).start,
            definition.time_window_for_partition_key(last).end,
        )
        return [Range(start.astimezone(UTC), end.astimezone(UTC))]
    if first == last:
        return [parse_partition(first)]
    return [parse_partition(key) for key in internals.keys_in_range(definition, first, last, instance)]


def reads_other_partitions(spec: AssetSpec, parents: Mapping[AssetKey, AssetSpec]) -> bool:
    """Whether a run may read partitions of a parent that its own partition does not meet."""
    for dep in spec.deps:
        if dep.asset_key == spec.key:
            continue
        mine, theirs, mapping = spec.partitions_def, parents[dep.asset_key].partitions_def, dep.partition_mapping
        if isinstance(mapping, TimeWindowPartitionMapping):
            shifted = bool(mapping.start_offset or mapping.end_offset)
        else:
            shifted = not isinstance(mapping, IdentityPartitionMapping | None)
        if shifted or (theirs != mine and not isinstance(theirs, TimeWindowPartitionsDefinition | None)):
            return True
    return False
