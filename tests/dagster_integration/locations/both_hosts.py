"""The Airflow DAGs on either side of the asset `middle`."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

for name, source, target in (("before", "feed", "loaded"), ("after", "middle", "final")):
    with DAG(name):
        statements = [f"DELETE FROM {target}", f"INSERT INTO {target} SELECT id FROM {source}"]
        SQLExecuteQueryOperator(task_id="copy", conn_id="warehouse", sql=statements)
