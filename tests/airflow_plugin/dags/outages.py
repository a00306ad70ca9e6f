"""Two DAGs that run the SQL of outages.json, with a chain of tasks for each case. Neither imports Downwind."""

import json
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, chain

CASES = json.loads(Path(__file__).with_name("outages.json").read_text())

for role in ("up", "reader"):
    with DAG(role):
        for name, case in CASES.items():
            steps = enumerate(case[role])
            chain(*(SQLExecuteQueryOperator(task_id=f"{name}_{at}", conn_id="wh", **step) for at, step in steps))
