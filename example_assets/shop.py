"""The demo's shop as Dagster assets. Only the last line has anything to do with Downwind."""

import os

import dagster as dg
from dagster_duckdb import DuckDBResource

from dagster_downwind import with_downwind

HOME = os.environ["SHOP_HOME"]


def table(name, owner, query, deps=(), **more):
    @dg.asset(key=name.split("."), deps=[dg.AssetKey(dep.split(".")) for dep in deps], owners=[f"team:{owner}"], **more)
    def build(shop: DuckDBResource) -> None:
        with shop.get_connection() as connection:
            connection.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")

    return build


def export(name):
    return f"read_csv('{HOME}/inbox/{name}.csv')"


customer_columns = dg.TableSchema(
    [
        dg.TableColumn("id", "bigint"),
        dg.TableColumn("email", tags={"pii": "", "sensitivity": "restricted"}),
        dg.TableColumn("country"),
    ]
)

assets = [
    table(
        "raw.customers",
        "platform",
        f"SELECT id, email, country FROM {export('customers')}",
        metadata={"dagster/column_schema": customer_columns},
    ),
    table("raw.products", "platform", f"SELECT id, title, price, in_stock FROM {export('products')}"),
    table(
        "raw.orders",
        "platform",
        f"SELECT id, customer_id, product_id, quantity::INTEGER AS quantity, status FROM {export('orders')}",
    ),
    table(
        "stg.customers",
        "analytics",
        "SELECT id, lower(email) AS contact, country FROM raw.customers",
        ["raw.customers"],
    ),
    table(
        "stg.orders",
        "analytics",
        "SELECT o.id, o.customer_id, o.quantity * p.price AS amount "
        "FROM raw.orders AS o JOIN raw.products AS p ON p.id = o.product_id WHERE o.status = 'paid'",
        ["raw.orders", "raw.products"],
    ),
    table(
        "mart.revenue",
        "analytics",
        "SELECT c.country, sum(o.amount) AS revenue "
        "FROM stg.orders AS o JOIN stg.customers AS c ON c.id = o.customer_id GROUP BY c.country",
        ["stg.orders", "stg.customers"],
    ),
    table("mart.mailing_list", "analytics", "SELECT contact AS send_to, country FROM stg.customers", ["stg.customers"]),
    table("report.revenue", "finance", "SELECT sum(revenue) AS total FROM mart.revenue", ["mart.revenue"]),
    table(
        "report.campaign",
        "marketing",
        "SELECT m.send_to, r.revenue FROM mart.mailing_list AS m LEFT JOIN mart.revenue AS r USING (country)",
        ["mart.mailing_list", "mart.revenue"],
    ),
    table("report.low_stock", "operations", "SELECT id, title FROM raw.products WHERE in_stock < 5", ["raw.products"]),
]

# DuckDB has one writer at a time, so the steps of a run take turns in one process.
defs = dg.Definitions(
    assets, resources={"shop": DuckDBResource(database=f"{HOME}/shop.duckdb")}, executor=dg.in_process_executor
)
defs = with_downwind(defs, sensor_interval=2)
