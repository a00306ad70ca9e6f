"""Cleans the raw tables."""

from airflow.providers.common.sql.operators.sql import SQLColumnCheckOperator, SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("staging", default_args={"conn_id": "shop", "pool": "shop", "owner": "analytics"}):
    customers = SQLExecuteQueryOperator(
        task_id="customers",
        sql="CREATE OR REPLACE TABLE stg.customers AS SELECT id, lower(email) AS contact, country FROM raw.customers",
    )
    customers >> SQLColumnCheckOperator(
        task_id="check_customers",
        table="stg.customers",
        column_mapping={"id": {"unique_check": {"equal_to": 0}}, "contact": {"null_check": {"equal_to": 0}}},
    )
    SQLExecuteQueryOperator(
        task_id="orders",
        sql="""
            CREATE OR REPLACE TABLE stg.orders AS
            SELECT o.id, o.customer_id, o.quantity * p.price AS amount
            FROM raw.orders AS o JOIN raw.products AS p ON p.id = o.product_id
            WHERE o.status = 'paid'
        """,
    )
