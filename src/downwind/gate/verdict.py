"""Whether the marks that reach a job block it or only warn it."""

from __future__ import annotations

from datetime import datetime

from downwind.gate.reach import Arrival, Asker, Terrain
from downwind.model.incident import Excuse
from downwind.model.verdict import Finding, Verdict


def judge(terrain: Terrain, asker: Asker, now: datetime) -> Verdict:
    """One finding for each incident: its worst, and of those the one with the clearest path."""
    never_held = terrain.graph.job(asker.job).never_held or _is_check(asker)
    worst: dict[int, tuple[tuple[bool, bool], Arrival, Excuse | None]] = {}
    blockers: set[str | None] = set()
    for arrival in terrain.arrivals(asker):
        reach = arrival.at_input
        excuse = _excuse(terrain, arrival, asker.job, now) or (Excuse.NEVER_HELD if never_held else None)
        rank = excuse is not None, reach.at_risk
        if reach.mark.incident not in worst or rank < worst[reach.mark.incident][0]:
            worst[reach.mark.incident] = rank, arrival, excuse
        if excuse is None:
            incident = terrain.incidents[reach.mark.incident]
            blockers |= {reach.mark.job, None if incident.recovered_at else incident.job}
    findings = tuple(
        Finding(terrain.incidents[id_], a.at_input.path, a.at_input.columns, a.at_input.at_risk, excuse, a.through)
        for id_, (_, a, excuse) in sorted(worst.items(), key=lambda item: (item[1][0][0], item[0]))
    )
    place = {job: i for i, job in enumerate(terrain.graph.upstream_first(asker.job))} if blockers else {}
    sources = {finding.incident.job for finding in findings}
    waits_for = sorted(filter(None, blockers), key=lambda job: (place.get(job, -1), job not in sources, job))
    return Verdict(asker.job, findings, tuple(waits_for), terrain.settings(asker.job).mode)


def _is_check(asker: Asker) -> bool:
    return any(flow.tests for flow in asker.flows)


def _excuse(terrain: Terrain, arrival: Arrival, job: str, now: datetime) -> Excuse | None:
    if arrival.repair:
        return Excuse.REPAIR
    if arrival.at_output.excuse:
        return arrival.at_output.excuse
    settings = terrain.settings(arrival.through or job)
    incident = terrain.incidents[arrival.at_input.mark.incident]
    if arrival.at_input.at_risk and settings.at_risk == "warn":
        return Excuse.AT_RISK
    if incident.stale:
        if settings.tolerate and now - incident.opened_at < settings.tolerate:
            return Excuse.TOLERATED
        if incident.recovered_at and now - incident.recovered_at >= settings.max_wait:
            return Excuse.RECOVERED
    return None
