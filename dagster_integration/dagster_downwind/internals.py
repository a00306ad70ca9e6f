"""All that is used of Dagster beyond its public interface. `verify` says which of it has moved."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeGuard

from dagster import (
    AssetCheckKey,
    AssetKey,
    AssetMaterialization,
    AssetObservation,
    AssetsDefinition,
    AssetSpec,
    DagsterEvent,
    DagsterInstance,
    DagsterRun,
    DagsterRunStatus,
    JobDefinition,
    PartitionKeyRange,
    PartitionMapping,
    PartitionsDefinition,
    RetryRequested,
)

from downwind.errors import HostError

_PLAN, _STEP = "dagster._core.execution.plan.execute_plan", "dagster._core.execution.plan.execute_step"
_LAYER, _CONTEXT = "dagster._core.definitions.assets.job.asset_layer", "dagster._core.execution.context.system"
_USED = {
    _PLAN: "core_dagster_event_sequence_for_step",
    _STEP: "_dagster_event_for_asset_event",
    _CONTEXT: "StepExecutionContext.previous_attempt_count StepExecutionContext.retry_mode",
    _LAYER: "AssetLayer.get_assets_def_for_node AssetLayer.downstream_dep_assets_and_checks "
    "AssetLayer.get_entity_key_for_node_output AssetLayer._data_by_handle",
    "dagster._core.definitions.dependency": "NodeHandle.from_string",
    "dagster._core.definitions.partitions.context": "partition_loading_context",
    "dagster._core.definitions.partitions.utils.mapping": "infer_partition_mapping",
    "dagster._core.definitions.partitions.subset": "PartitionsSubset.with_partition_key_range "
    "PartitionsSubset.get_partition_key_ranges",
    "dagster._utils.schedules": "schedule_execution_time_iterator",
    "dagster._core.execution.plan.state": "KnownExecutionState.build_for_reexecution",
    "dagster._core.execution.retries": "auto_reexecution_should_retry_run",
    "dagster": "DagsterEvent.asset_observation DagsterInstance._should_retry_run DagsterInstance.create_run_for_job "
    "DagsterInstance.get_execution_plan_snapshot AssetsDefinition.subset_for "
    "PartitionsDefinition.empty_subset RepositoryDefinition.get_maybe_subset_job_def",
}
_REMOTE_EXECUTORS = {"k8s", "celery", "docker", "ecs", "dask", "ray"}

Events = Iterator[DagsterEvent]
Entity = AssetKey | AssetCheckKey


def verify() -> list[str]:
    missing = []
    for module, names in _USED.items():
        for name in names.split():
            try:
                resolve_name(f"{module}:{name}")
            except Exception:
                missing.append(f"{module}.{name}")
    if not missing:
        callers = {
            _PLAN: "dagster_event_sequence_for_step",
            _STEP: "_log_materialization_or_observation_events_for_asset",
        }
        for module, caller in callers.items():
            code = getattr(getattr(import_module(module), caller, None), "__code__", None)
            missing += [] if code and _USED[module] in code.co_names else [f"its call of {module}.{_USED[module]}"]
    return missing


def install(
    around: Callable[[Any, Events], Events],
    materializing: Callable[[Any, Any], Any],
    spares_retry: Callable[[DagsterInstance, DagsterRun], bool],
) -> None:
    """Hook into Dagster, once in each process.

    Each step's events pass through `around`, and each materialization through `materializing` first. A failed run is
    not retried if `spares_retry` is true of it.
    """
    if missing := verify():
        import dagster

        raise HostError(f"Dagster {dagster.__version__} has moved {', '.join(missing)}.")
    plan, step = vars(import_module(_PLAN)), vars(import_module(_STEP))
    sequence, event_for = plan[_USED[_PLAN]], step[_USED[_STEP]]
    if getattr(sequence, "downwind", False):
        return

    # The hooks take any arguments, so that a changed signature cannot fail a step. The context comes first.
    def watched(*args: Any, **kwargs: Any) -> Events:
        return around((*args, *kwargs.values())[0], sequence(*args, **kwargs))

    def amended(*args: Any, **kwargs: Any) -> Any:
        def amend(given: Any) -> Any:
            context = (*args, *kwargs.values())[0]
            return materializing(context, given) if isinstance(given, AssetMaterialization) else given

        return event_for(*map(amend, args), **{name: amend(given) for name, given in kwargs.items()})

    should_retry: Callable[..., bool] = DagsterInstance._should_retry_run

    def retrying(*args: Any, **kwargs: Any) -> bool:
        return should_retry(*args, **kwargs) and not spares_retry(*(*args, *kwargs.values())[:2])

    DagsterInstance._should_retry_run = retrying  # type: ignore[method-assign]
    vars(watched)["downwind"] = True
    plan[_USED[_PLAN]], step[_USED[_STEP]] = watched, amended


@dataclass(frozen=True)
class Node:
    """One op of a job, and what it is to Dagster's assets."""

    path: str
    assets_def: AssetsDefinition | None
    entities: frozenset[Entity]  # the selected assets and checks that it works towards
    outputs: Mapping[Entity, str]  # those that it gives itself, by the output that does
    optional: frozenset[Entity]

    @property
    def in_graph(self) -> bool:
        return self.assets_def is not None and "." in self.path


def node_of(job: JobDefinition, path: str) -> Node:
    from dagster._core.definitions.dependency import NodeHandle

    handle, layer = NodeHandle.from_string(path), job.asset_layer
    if (assets_def := layer.get_assets_def_for_node(handle)) is None:
        return Node(path, None, frozenset(), {}, frozenset())
    selected: set[Entity] = {*(assets_def.keys if assets_def.is_materializable else ()), *assets_def.check_keys}
    outs = job.get_node(handle).definition.output_dict
    outputs = {key: name for name in outs if (key := layer.get_entity_key_for_node_output(handle, name)) in selected}
    towards = set(selected)
    if handle.parent:
        with suppress(KeyError):
            towards &= {key for name in outs for key in layer.downstream_dep_assets_and_checks(handle, name)} or towards
    optional = frozenset(key for key, name in outputs.items() if not outs[name].is_required)
    return Node(path, assets_def, frozenset(towards), outputs, optional)


class Known(NamedTuple):
    spec: AssetSpec
    materializable: bool
    stub: bool  # only named, as another asset's dependency


def asset_of(job: JobDefinition, key: AssetKey) -> Known:
    graph: Any = job.asset_layer.asset_graph
    graph = getattr(graph, "source_asset_graph", graph)
    return _known(graph.get(key)) if graph.has(key) else Known(AssetSpec(key), False, True)


def assets_in(repository: Any) -> list[Known]:
    return [_known(node) for node in repository.asset_graph.asset_nodes]


def checks_in(repository: Any) -> list[AssetCheckKey]:
    return list(repository.asset_graph.asset_check_keys)


def is_plain(job: Any) -> TypeGuard[JobDefinition]:
    return isinstance(job, JobDefinition) and not job.asset_layer.asset_graph.assets_defs


def ops_in(job: JobDefinition) -> list[str]:
    return [str(handle) for handle in job.graph.iterate_node_handles()] if is_plain(job) else []


def loading_partitions(instance: DagsterInstance) -> AbstractContextManager[object]:
    """Return a context in which dynamic partitions are read from this instance."""
    from dagster._core.definitions.partitions.context import partition_loading_context

    return partition_loading_context(dynamic_partitions_store=instance)


def keys_in_range(definition: PartitionsDefinition, first: str, last: str, instance: DagsterInstance) -> Sequence[str]:
    with loading_partitions(instance):
        return definition.get_partition_keys_in_range(PartitionKeyRange(first, last))


def infer_mapping(
    declared: PartitionMapping | None, mine: PartitionsDefinition | None, theirs: PartitionsDefinition
) -> PartitionMapping:
    from dagster._core.definitions.partitions.utils.mapping import infer_partition_mapping

    return infer_partition_mapping(declared, mine, theirs)


def subset_of(definition: PartitionsDefinition | None, keys: tuple[str, str] | None) -> Any:
    """Return Dagster's set of the partitions from the first key to the last, or None for an unpartitioned run."""
    if definition is None or keys is None:
        return None
    return definition.empty_subset().with_partition_key_range(definition, PartitionKeyRange(*keys))


def upstream_subset(
    mapping: PartitionMapping, own: Any, mine: PartitionsDefinition | None, theirs: PartitionsDefinition
) -> Any:
    """Return the set of the parent's partitions that Dagster would load for a run of the set `own`."""
    return mapping.get_upstream_mapped_partitions_result_for_partitions(own, mine, theirs).partitions_subset


def cron_ticks(cron: str, start: datetime, *, ascending: bool) -> Iterator[datetime]:
    from dagster._utils.schedules import schedule_execution_time_iterator

    return schedule_execution_time_iterator(start.timestamp(), cron, "UTC", ascending)


def crons_in(condition: Any) -> list[str]:
    """Return the cron schedules that are anywhere in an automation condition."""
    own = [cron] if (cron := getattr(condition, "cron_schedule", None)) else []
    return own + [cron for child in getattr(condition, "children", ()) for cron in crons_in(child)]


def entities_in(job: JobDefinition) -> list[Entity]:
    """Return the assets and checks that a job executes."""
    graph = job.asset_layer.asset_graph
    return [*graph.materializable_asset_keys, *graph.asset_check_keys]


def _known(node: Any) -> Known:
    spec = node.assets_def.get_asset_spec(node.key)
    return Known(spec, node.is_materializable, "dagster/auto_created_stub_asset" in spec.metadata)


class Planned(NamedTuple):
    """A step of a run, and the outputs of other steps that it waits for."""

    key: str
    path: str
    after: frozenset[tuple[str, str]] = frozenset()
    fed_by: frozenset[str] = frozenset()  # the steps that hand it a value

    @property
    def instance(self) -> str:
        return self.key.partition("[")[2].removesuffix("]").removeprefix("?")


def steps_of(instance: DagsterInstance, run: DagsterRun) -> list[Planned]:
    """The steps that a run was to execute. Those of a dynamic output are one, whose key ends in `[?]`."""
    if not run.execution_plan_snapshot_id:
        return []
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    return [
        Planned(
            step.key,
            step.node_handle_id,
            frozenset((h.step_key, h.output_name) for each in step.inputs for h in each.upstream_output_handles),
            frozenset(
                h.step_key
                for each in step.inputs
                if each.dagster_type_key != "Nothing"
                for h in each.upstream_output_handles
            ),
        )
        for step in plan.steps
        if not plan.step_keys_to_execute or step.key in plan.step_keys_to_execute
    ]


def job_of(repository: Any, run: DagsterRun) -> JobDefinition | None:
    """The job as this run selected it, if it is of this code location and still exists."""
    assets = repository.asset_graph
    selected = all(assets.has(key) and assets.get(key).is_executable for key in run.asset_selection or ())
    if not repository.has_job(run.job_name) or not selected:
        return None
    job: JobDefinition = repository.get_maybe_subset_job_def(
        run.job_name, run.op_selection, run.asset_selection, run.asset_check_selection
    )
    return job


def location_of_run(run: DagsterRun) -> str | None:
    return run.remote_job_origin.repository_origin.code_location_origin.location_name if run.remote_job_origin else None


def location_of_sensor(context: Any) -> str | None:
    with suppress(Exception):
        return str(context.code_location_origin.location_name)
    return None


def resources_of(context: Any) -> Iterator[Mapping[str, Any]]:
    """A plain job that needs no resource is given none, so its code location's are looked at too."""
    yield context.job_def.resource_defs
    if (repository := context._execution_data.repository_def) is not None:
        yield repository.get_top_level_resources()


def has_op(job: JobDefinition, context: Any) -> bool:
    return job.name == context.job_name and any(op is context.op_def for op in job.graph.iterate_op_defs())


def targets_of(instigator: Any) -> list[Any]:
    """The jobs that a schedule or a sensor brings with it."""
    with suppress(Exception):
        return list(instigator.jobs) if hasattr(type(instigator), "jobs") else [instigator.job]
    return []


class Step:
    """A step that is executing in this process."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self.job: JobDefinition = context.job_def
        self.run: DagsterRun = context.dagster_run
        self.instance: DagsterInstance = context.instance
        self.log = context.log
        self.planned = Planned(context.step.key, str(context.node_handle))
        self.attempt: int = context.previous_attempt_count
        self.is_resuming: bool = getattr(context, "picks_up_suspended_attempt", False)

    @property
    def is_remote(self) -> bool:
        elsewhere = self.run.tags.keys() & {"dagster/image", "ecs/task_arn", "docker/container_id"}
        return bool(elsewhere or _REMOTE_EXECUTORS & set(self.job.executor_def.name.replace("-", "_").split("_")))

    def observe(self, observation: AssetObservation) -> DagsterEvent:
        return DagsterEvent.asset_observation(self._context, observation)

    def will_be_retried(self, error: BaseException) -> bool:
        if isinstance(error, RetryRequested) and not self._context.retry_mode.disabled:
            return self.attempt < error.max_retries
        return False

    def run_will_be_retried(self) -> bool:
        from dagster._core.events import RunFailureReason
        from dagster._core.execution.retries import auto_reexecution_should_retry_run

        run = self.instance.get_run_by_id(self.run.run_id)
        if run is None or not retries_runs(self.instance):
            return False
        failed = run._replace(status=DagsterRunStatus.FAILURE)
        return bool(auto_reexecution_should_retry_run(self.instance, failed, RunFailureReason.STEP_FAILURE))

    @contextmanager
    def narrowed(self, keys: set[Entity]) -> Iterator[None]:
        """Have the step's own code see a smaller selection, as if the run had asked for that."""
        context = self._context
        table, handle = context.job_def.asset_layer._data_by_handle, context.node_handle
        whole = table[handle]
        assets = {key for key in keys if isinstance(key, AssetKey)}
        subset = whole.assets_def.subset_for(assets, keys - assets)
        table[handle] = type(whole)(node_handle=whole.node_handle, assets_def=subset)
        vars(context).pop("assets_def", None)
        try:
            yield
        finally:
            table[handle] = whole


def retries_runs(instance: DagsterInstance) -> bool:
    return bool(instance.run_retries_enabled)


def reexecute(
    instance: DagsterInstance, job: JobDefinition, run: DagsterRun, steps: Collection[str], tags: Any
) -> None:
    """Queue some steps of a run again. A sensor's request can only be for a whole job, finished ops and all."""
    from dagster._core.execution.api import create_execution_plan
    from dagster._core.execution.plan.state import KnownExecutionState

    if run.remote_job_origin is None or "Queued" not in type(instance.run_coordinator).__name__:
        raise HostError("Only a run that went through Dagster's run queue can be repeated. Re-execute it in Dagster.")
    known = KnownExecutionState.build_for_reexecution(instance, run)
    root = run.root_run_id or run.run_id
    again = instance.create_run_for_job(
        job,
        execution_plan=create_execution_plan(job, run.run_config, sorted(steps), known, instance.get_ref()),
        run_config=run.run_config,
        tags={**tags, "dagster/parent_run_id": run.run_id, "dagster/root_run_id": root},
        root_run_id=root,
        parent_run_id=run.run_id,
        op_selection=run.op_selection,
        resolved_op_selection=run.resolved_op_selection,
        remote_job_origin=run.remote_job_origin,
        job_code_origin=run.job_code_origin,
    )
    instance.submit_run(again.run_id, None)  # type: ignore[arg-type]  # the queue needs no workspace


@contextmanager
def watch_dbt(invoked: Callable[[Any], None]) -> Iterator[None]:
    """Hear of each dbt invocation, which alone knows where its compiled SQL goes."""
    kind = getattr(sys.modules.get("dagster_dbt.core.dbt_cli_invocation"), "DbtCliInvocation", None)
    if kind is None or (original := vars(kind).get("run")) is None:
        yield
        return

    def run(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        invoked(invocation := original.__func__(cls, *args, **kwargs))
        return invocation

    kind.run = classmethod(run)
    try:
        yield
    finally:
        kind.run = original


def is_dagsters_own(module: str) -> bool:
    """Whether SQL that this module ran is for Dagster's storage."""
    return module.startswith(("dagster.", "dagster_postgres.", "dagster_mysql.", "dagster_cloud."))
