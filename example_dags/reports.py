"""Three teams' DAGs at the far end of the shop."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.duckdb.hooks.duckdb import DuckDBHook
from airflow.sdk import DAG, task

with DAG("finance", default_args={"pool": "shop", "owner": "finance"}):

    @task
    def revenue_report():
        """SQL inside Python is captured too."""
        hook = DuckDBHook(duckdb_conn_id="shop")
        hook.run("CREATE OR REPLACE TABLE report.revenue AS SELECT sum(revenue) AS total FROM mart.revenue")

    revenue_report()

with DAG("marketing", default_args={"conn_id": "shop", "pool": "shop", "owner": "marketing"}):
    SQLExecuteQueryOperator(
        task_id="campaign",
        sql="""
            CREATE OR REPLACE TABLE report.campaign AS
            SELECT m.send_to, r.revenue AS country_revenue
            FROM mart.mailing_list AS m LEFT JOIN mart.revenue AS r USING (country)
        """,
    )

with DAG("inventory", default_args={"conn_id": "shop", "pool": "shop", "owner": "operations"}):
    SQLExecuteQueryOperator(
        task_id="low_stock",
        sql="CREATE OR REPLACE TABLE report.low_stock AS SELECT id, title FROM raw.products WHERE in_stock < 5",
    ) >> SQLExecuteQueryOperator(
        task_id="reorder",
        sql="CREATE OR REPLACE TABLE report.reorder AS SELECT id, 20 AS quantity FROM report.low_stock",
    )
