"""One DAG that moves data in each way that is captured, for `airflow dags test`."""

import os

import pandas as pd
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.duckdb.operators.duckdb import DuckDBExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.sdk import DAG, Asset, Metadata, ObjectStoragePath, chain, task

HOME = os.environ["AIRFLOW_HOME"]


class Announcing(SQLExecuteQueryOperator):
    def pre_execute(self, context):
        yield Metadata(self.outlets[0], {"announced": True})
        ObjectStoragePath(f"file://{HOME}/announced").touch()


with DAG("capture", params={"table": "users"}):
    create = SQLExecuteQueryOperator(
        task_id="create",
        conn_id="pg",
        sql="CREATE TABLE {{ params.table }} (id int, email text); INSERT INTO users VALUES (1, 'hunter2@example.com')",
    )

    @task
    def through_hooks():
        rows = PostgresHook("pg").get_records("SELECT email FROM users WHERE email <> %s", ["hunter2"])
        hook = SqliteHook("warehouse")
        hook.run("CREATE TABLE IF NOT EXISTS contacts (address)")
        for number in range(250):  # more than Airflow's own collector keeps
            hook.get_first(f"SELECT {number}")
        hook.insert_rows("contacts", rows, target_fields=["address"])

    @task
    def through_pandas():
        engine = PostgresHook("pg").get_sqlalchemy_engine()
        pd.read_sql("SELECT id FROM users", engine).to_sql("ids", engine, index=False, if_exists="replace")

    @task(inlets=[Asset(os.environ["USERS_URI"])])
    def export():
        ObjectStoragePath(f"file://{HOME}/users_2026-03-01.csv").write_text("id\n1\n")

    @task(outlets=[Asset("model")])
    def train():
        with ObjectStoragePath(f"file://{HOME}/users_2026-03-01.csv").open() as lines:
            return len(list(lines))

    duck = DuckDBExecuteQueryOperator(
        task_id="duck", conn_id="duck", sql=f"CREATE TABLE loaded AS FROM read_csv('{HOME}/users_2026-03-01.csv')"
    )
    announce = Announcing(
        task_id="announce",
        conn_id="duck",
        sql="CREATE TABLE counted AS SELECT count(*) AS n FROM loaded",
        outlets=[Asset(f"duckdb://{HOME}/lake.duckdb/main/counted")],
    )

    @task
    def through_a_driver():
        import duckdb

        with duckdb.connect(f"{HOME}/lake.duckdb") as connection:
            frame = connection.execute("SELECT n FROM counted").df()  # noqa: F841
            connection.execute("CREATE TABLE direct AS SELECT * FROM frame")

    chain(create, through_hooks(), through_pandas(), export(), train(), duck, announce, through_a_driver())

with DAG("fragile", default_args={"conn_id": "warehouse"}):
    SQLExecuteQueryOperator(task_id="first", sql="CREATE TABLE once AS SELECT 1 AS id") >> SQLExecuteQueryOperator(
        task_id="second", sql="CREATE TABLE twice AS SELECT id FROM once"
    )

with DAG("plain"):
    SQLExecuteQueryOperator(task_id="run", conn_id="warehouse", sql="SELECT 1")
