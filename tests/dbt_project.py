"""A copy of tests/dbt_shop on DuckDB, and the real dbt to build it."""

import os
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest

DBT = Path(__file__).parents[1] / ".venv-dbt" / "bin" / "dbt"
QUIET = {"DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "true", "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False"}


class Shop:
    def __init__(self, folder):
        if not DBT.exists():
            pytest.skip("`make .venv-dbt/installed` installs dbt")
        self.folder = shutil.copytree(Path(__file__).parent / "dbt_shop", folder / "shop")
        self.warehouse = self.folder / "shop.duckdb"
        self.sql(
            "CREATE SCHEMA raw; CREATE TABLE raw.users (id INT, email TEXT, code TEXT);"
            "INSERT INTO raw.users VALUES (1, 'A@example.com', 'de');"
            "CREATE TABLE raw.orders AS SELECT 1 AS id, 1 AS user_id, '100' AS cents, 'paid' AS state"
        )

    def sql(self, statement):
        with duckdb.connect(self.warehouse) as connection:
            connection.execute(statement)

    def dbt(self, *arguments):
        done = subprocess.run(
            [DBT, *arguments], cwd=self.folder, env=os.environ | QUIET, capture_output=True, check=False
        )
        assert done.returncode in (0, 1), done.stdout.decode()

    def keep(self, name):
        """The artifacts as they are now, in a folder of their own."""
        return shutil.copytree(self.folder / "target", self.folder / name)
