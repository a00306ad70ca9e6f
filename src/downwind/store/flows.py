"""Flows and their edges. A flow is written once, and found again by its fingerprint."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, or_, select, update

from downwind.model.dataset import Dataset
from downwind.model.flow import RESULT, Column, Edge, EdgeKind, Flow, WriteMode
from downwind.store import catalog
from downwind.store.tables import AnyRow, batches, edges, flows, sources

_MOST_SQL = 100_000


def save(db: Connection, job_id: int, given: Iterable[Flow]) -> dict[Flow, int]:
    wanted = {_fingerprint(flow): flow for flow in given}
    query = select(flows.c.id, flows.c.fingerprint, flows.c.sql).where(flows.c.job_id == job_id)
    ids: dict[Flow, int] = {}
    for batch in batches(wanted):
        for row in db.execute(query.where(flows.c.fingerprint.in_(batch))).all():
            flow = wanted[row.fingerprint]
            ids[flow] = row.id
            if flow.sql and flow.sql[:_MOST_SQL] != row.sql:
                db.execute(update(flows).where(flows.c.id == row.id).values(sql=flow.sql[:_MOST_SQL]))
    return ids | {flow: _insert(db, job_id, key, flow) for key, flow in wanted.items() if flow not in ids}


def load(db: Connection, ids: Iterable[int], *, with_edges: bool = True) -> dict[int, Flow]:
    """Flows by id. A question about whole tables needs neither their edges nor their SQL."""
    rows: list[AnyRow] = []
    read: dict[int, list[int]] = defaultdict(list)
    joined: dict[int, list[AnyRow]] = defaultdict(list)
    columns = [column for column in flows.c if with_edges or column.name != "sql"]
    for batch in batches(set(ids)):
        rows += db.execute(select(*columns).where(flows.c.id.in_(batch)))
        for flow_id, dataset_id in db.execute(select(sources).where(sources.c.flow_id.in_(batch))):
            read[flow_id].append(dataset_id)
        for edge in db.execute(select(edges).where(edges.c.flow_id.in_(batch))) if with_edges else ():
            joined[edge.flow_id].append(edge)
    used = {row.target_id for row in rows if row.target_id} | {id_ for found in read.values() for id_ in found}
    names = catalog.datasets_by_id(db, used | {edge.source_id for found in joined.values() for edge in found})
    return {
        row.id: Flow(
            target := names.get(row.target_id, RESULT),
            WriteMode(row.mode),
            frozenset(names[id_] for id_ in read[row.id]),
            frozenset(_edge(edge, names, target) for edge in joined[row.id]),
            row.opaque,
            row.positional,
            row.tests,
            row.sql if with_edges else "",
        )
        for row in rows
    }


def note_ran(db: Connection, ids: Iterable[int], at: datetime) -> None:
    newer = or_(flows.c.ran_at.is_(None), flows.c.ran_at < at)
    for batch in batches(ids):
        db.execute(update(flows).where(flows.c.id.in_(batch), newer).values(ran_at=at))


def _insert(db: Connection, job_id: int, fingerprint: str, flow: Flow) -> int:
    named = {flow.target, *flow.sources, *(edge.source.dataset for edge in flow.edges)}
    ids = catalog.dataset_ids(db, named, create=True)
    values = {
        "job_id": job_id,
        "fingerprint": fingerprint,
        "target_id": ids.get(flow.target),
        "mode": flow.mode.value,
        "opaque": flow.opaque,
        "positional": flow.positional,
        "tests": flow.tests,
        "sql": flow.sql[:_MOST_SQL],
    }
    flow_id = int(db.execute(insert(flows).values(values).returning(flows.c.id)).scalar_one())
    if flow.sources:
        db.execute(insert(sources), [{"flow_id": flow_id, "dataset_id": ids[source]} for source in flow.sources])
    if flow.edges:
        rows = [
            {
                "flow_id": flow_id,
                "position": position,
                "source_id": ids[edge.source.dataset],
                "source_column": edge.source.name,
                "target_column": edge.target.name,
                "kind": edge.kind.value,
                "detail": _detail(edge) or None,
            }
            for position, edge in enumerate(flow.edges)
        ]
        db.execute(insert(edges), rows)
    return flow_id


def _detail(edge: Edge) -> dict[str, Any]:
    detail = {
        "functions": sorted(edge.functions),
        "excluded": sorted(edge.excluded),
        "field": edge.field,
        "ambiguous": edge.ambiguous,
    }
    return {name: value for name, value in detail.items() if value}


def _edge(row: AnyRow, names: Mapping[int, Dataset], target: Dataset) -> Edge:
    detail = row.detail or {}
    return Edge(
        Column(names[row.source_id], row.source_column),
        Column(target, row.target_column),
        EdgeKind(row.kind),
        frozenset(detail.get("functions", ())),
        frozenset(detail.get("excluded", ())),
        detail.get("field", ""),
        detail.get("ambiguous", False),
    )


def _fingerprint(flow: Flow) -> str:
    joined = sorted(json.dumps([edge.source, edge.target.name, edge.kind, _detail(edge)]) for edge in flow.edges)
    parts = [flow.target, flow.mode, sorted(flow.sources), joined, flow.opaque, flow.positional, flow.tests]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
