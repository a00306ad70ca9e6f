"""Loads the shop's exports. Like the other examples, it says nothing about Downwind or about any other DAG."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

INBOX = "{{ var.value.shop_inbox }}"

# DuckDB has one writer at a time, so every task takes the one slot of the pool.
with DAG("ingest", default_args={"conn_id": "shop", "pool": "shop", "owner": "data-platform"}):
    SQLExecuteQueryOperator(
        task_id="load_customers",
        sql=f"""
            CREATE OR REPLACE TABLE raw.customers AS
            SELECT id, name, email, country FROM read_csv('{INBOX}/customers.csv')
        """,
    )
    SQLExecuteQueryOperator(
        task_id="load_products",
        sql=f"""
            CREATE OR REPLACE TABLE raw.products AS
            SELECT id, title, price, in_stock FROM read_csv('{INBOX}/products.csv')
        """,
    )
    SQLExecuteQueryOperator(
        task_id="load_orders",
        sql=f"""
            CREATE OR REPLACE TABLE raw.orders AS
            SELECT id, customer_id, product_id, quantity::INTEGER AS quantity, status
            FROM read_csv('{INBOX}/orders.csv')
        """,
    )
