"""The upstream code location. A flag is a file in Dagster's home."""

import os
import signal
from pathlib import Path

import dagster as dg
import sqlalchemy

from dagster_downwind import with_downwind

HOME = Path(os.environ["DAGSTER_HOME"])


@dg.asset
def staging() -> None:
    if (HOME / "kill").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    with sqlalchemy.create_engine(f"sqlite:///{os.environ['WAREHOUSE']}").begin() as connection:
        connection.exec_driver_sql("DELETE FROM staging")
        connection.exec_driver_sql("INSERT INTO staging SELECT id FROM seed")


@dg.asset(deps=[dg.AssetSpec("loaded", metadata={"dagster/uri": f"sqlite://{os.environ['WAREHOUSE']}/loaded"})])
def middle() -> None:
    with sqlalchemy.create_engine(f"sqlite:///{os.environ['WAREHOUSE']}").begin() as connection:
        connection.exec_driver_sql("DELETE FROM middle")
        connection.exec_driver_sql("INSERT INTO middle SELECT id FROM loaded")


defs = with_downwind(dg.Definitions([staging, middle]), sensor_interval=1)
