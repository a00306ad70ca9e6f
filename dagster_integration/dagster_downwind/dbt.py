"""A dbt model's flows. dbt runs in another process, so they come from the SQL that it compiled."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from dagster import AssetSpec

from dagster_downwind.translator import text_of
from downwind.capture.naming import Address, warehouse
from downwind.client.assembly import Activity, Assembled, Statement
from downwind.client.hosting import Host
from downwind.model.flow import WriteMode


def assemble_model(host: Host, spec: AssetSpec, invocations: list[Any]) -> Assembled | None:
    """None for an asset that is not dbt's. A seed, a snapshot or a Python model names its table and no more."""
    unique_id = text_of(spec.metadata, "dagster_dbt/unique_id")
    for invocation in reversed(invocations):
        node = invocation.manifest["nodes"].get(unique_id)
        if not node or not (relation := node.get("relation_name")) or (address := _address(invocation)) is None:
            continue
        place, kind = warehouse(address, spec.key.to_user_string()), node["config"].get("materialized")
        compiled = Path(invocation.target_path, "compiled", node["package_name"], node["original_file_path"])
        if node["resource_type"] == "model" and compiled.suffix == ".sql" and compiled.is_file():
            sql = f"CREATE {'VIEW' if kind == 'view' else 'TABLE'} {relation} AS {compiled.read_text('utf-8')}"
        else:
            sql = f"INSERT INTO {relation} VALUES (NULL)"
        found = host.assemble(Activity((Statement(place, sql),)))
        if kind not in ("view", "table"):
            mode = WriteMode.REPLACE if kind == "seed" else WriteMode.MERGE
            found = found._replace(flows=tuple(replace(flow, mode=mode) for flow in found.flows))
        return found
    return None


def _address(invocation: Any) -> Address | None:
    """Only where the warehouse is, from the profile that dbt has already read."""
    if invocation.adapter is None:
        return None
    profile, kind = invocation.adapter.config.credentials, invocation.manifest["metadata"]["adapter_type"]
    if kind == "duckdb":
        in_file = not profile.path.startswith((":memory:", "md:", "motherduck:"))
        return Address(kind, str(Path(invocation.project_dir, profile.path)) if in_file else profile.path)
    server = getattr(profile, "account", None) or getattr(profile, "host", None) or ""
    return Address(kind, server, getattr(profile, "port", None), profile.database or "", profile.schema or "")
