"""The periodic work. It is idempotent, and any number of processes may ask for it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from downwind.client.declaring import refine_all
from downwind.client.hosting import Host
from downwind.errors import ConfigError
from downwind.model.dataset import Dataset
from downwind.model.moment import now
from downwind.store import catalog, decisions, lineage

TICK_LEASE = "tick"
_GONE_FOR = timedelta(days=1)


@dataclass(slots=True)
class TickReport:
    drained: int = 0
    published: bool = False
    config_error: str = ""
    retired_outputs: int = 0
    retired_jobs: int = 0
    skipped: bool = False  # another process holds the lease


def tick(host: Host, *, retire: bool = True) -> TickReport:
    """Drain this machine's spool, publish the configuration and, with `retire`, do the slower upkeep."""
    report = TickReport()
    while drained := host.drain():
        report.drained += drained
    try:
        with host.read() as db:
            report.published = host.source.unpublished(db) is not None
        if report.published:
            with host.write() as db:
                host.source.publish(db)
    except ConfigError as error:
        report.config_error = str(error)
    if retire:
        with host.lease(TICK_LEASE) as taken:
            report.skipped = not taken
            if taken:
                _retire(host, report)
                refine_all(host)
    return report


def _retire(host: Host, report: TickReport) -> None:
    instant, keep = now(), host.config().gate.retire_after
    outputs: dict[str, set[Dataset]] = defaultdict(set)
    with host.read() as db:
        for job, target in lineage.unwritten(db, instant - keep):
            outputs[job].add(target)
        gone = catalog.jobs_gone_before(db, instant - _GONE_FOR)
    for job, targets in outputs.items():
        with host.write() as db:
            host.ledger(db).retire(job, instant, targets=targets)
    for job in gone:
        with host.write() as db:
            host.ledger(db).retire(job, instant)
            catalog.set_job_times(db, [job], retired_at=instant, gone_at=None)
    with host.write() as db:
        decisions.forget_before(db, instant - keep)
    report.retired_outputs, report.retired_jobs = sum(map(len, outputs.values())), len(gone)
