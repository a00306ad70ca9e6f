"""Builds the tables that the business reads."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("marts", default_args={"conn_id": "shop", "pool": "shop", "owner": "analytics"}):
    SQLExecuteQueryOperator(
        task_id="revenue",
        sql="""
            CREATE OR REPLACE TABLE mart.revenue AS
            SELECT c.country, sum(o.amount) AS revenue, count(DISTINCT c.contact) AS buyers
            FROM stg.orders AS o JOIN stg.customers AS c ON c.id = o.customer_id
            GROUP BY c.country
        """,
    )
    SQLExecuteQueryOperator(
        task_id="mailing_list",
        sql="CREATE OR REPLACE TABLE mart.mailing_list AS SELECT contact AS send_to, country FROM stg.customers",
    )
