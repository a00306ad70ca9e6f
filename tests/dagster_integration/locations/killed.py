"""`report` is held behind `orders`, and the process of `crash` dies."""

import os
import signal

import dagster as dg

from dagster_downwind import with_downwind


@dg.asset(deps=["orders"])
def report() -> None: ...


@dg.asset
def crash() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


defs = with_downwind(
    dg.Definitions([report, crash], jobs=[dg.define_asset_job("both")]), config={"gate": {"mode": "block"}}
)


def both():
    return defs.resolve_job_def("both")
