"""Policies and deprecation, on a real Dagster instance in this process."""

import sys
from pathlib import Path

import dagster as dg
import pytest
from tests.dagster_integration.conftest import built

CONFIG = {"gate": {"mode": "block"}, "policies": [{"deny": "pii", "in": "public.*"}]}
SCHEMA = dg.TableSchema([dg.TableColumn("id"), dg.TableColumn("email", tags={"pii": ""})])
USERS = dg.AssetSpec("users", metadata={"dagster/column_schema": SCHEMA})


def publishing(make, column):
    sql = {"downwind/sql": f"SELECT {column} FROM shop.users"}
    return make("list", "users", key_prefix="public", metadata=sql, retry_policy=dg.RetryPolicy(3))


def test_an_asset_whose_sql_is_known_fails_at_once_and_runs_when_it_is_mended(project, make):
    mail = make("mail", dg.AssetKey(["public", "list"]))
    shop = project(CONFIG, assets=[USERS, publishing(make, "email"), mail])
    result = shop.run()
    [failure] = [event.event_specific_data.user_failure_data for event in result.get_step_failure_events()]
    assert "pii: users.email -> public.list.email" in failure.description
    assert list(failure.metadata) == ["downwind/refused"]
    assert not any(event.is_step_up_for_retry for event in result.all_events)
    assert (built(result), shop.tick(), shop.failing()) == ([], [], ["public.list"])
    assert shop.plan() == ["public.list", "mail"]
    assert built(project(CONFIG, assets=[USERS, publishing(make, "id"), mail]).run("public/list")) == ["public/list"]


def test_in_warn_mode_it_runs_and_an_incident_follows(project, make):
    shop = project(CONFIG | {"gate": {}}, assets=[USERS, publishing(make, "email")])
    [made] = shop.run().asset_materializations_for_node("public__list")
    assert made.metadata["downwind/warning"].value.startswith("Would be refused: public.list")
    assert [incident.kind for incident in shop.client.incidents()] == ["policy"]


def test_an_asset_whose_sql_is_not_known_is_never_refused(project, make):
    shop = project(CONFIG, assets=[USERS, make("list", "users", key_prefix="public")])
    assert [built(shop.run()) for _ in range(2)] == [["public/list"]] * 2
    assert [incident.kind for incident in shop.client.incidents()] == ["policy"]


def test_one_step_sees_its_own_earlier_assets_and_runs_those_that_are_not_refused(project):
    def spec(key, dep, table, column):
        return dg.AssetSpec(key, deps=[dep], skippable=True, metadata={"downwind/sql": f"SELECT {column} FROM {table}"})

    specs = [spec("stg", "users", "users", "id, email AS c"), spec(["public", "ids"], "stg", "stg", "id")]

    @dg.multi_asset(specs=[*specs, spec(["public", "list"], "stg", "stg", "c")], can_subset=True)
    def models(context):
        yield from (dg.MaterializeResult(asset_key=k.key) for k in specs if k.key in context.selected_asset_keys)
        assert len(context.selected_asset_keys) == 2

    shop = project(CONFIG, assets=[USERS, models])
    result = shop.run()
    assert (result.success, built(result)) == (True, ["public/ids", "stg"])
    assert "public.list" in shop.failing()


def test_a_deprecated_asset_warns_its_readers(project, make):
    shop = project(assets=[make("old", tags={"deprecated": "use-new"}), make("reader", "old")])
    [made] = shop.run().asset_materializations_for_node("reader")
    assert made.metadata["downwind/warning"].value == "Warning: reader reads old, which is deprecated: use-new"


@pytest.mark.dagster
@pytest.mark.suite("oldest")
def test_a_dbt_model_is_refused_by_its_compiled_code(project, tmp_path, monkeypatch):
    """dbt cannot share the locked environment, so `make test-oldest` runs this."""
    dagster_dbt, duckdb = pytest.importorskip("dagster_dbt"), pytest.importorskip("duckdb")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    files = {
        "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
        "profiles.yml": f"shop: {{target: dev, outputs: {{dev: {{type: duckdb, path: '{tmp_path}/w.duckdb'}}}}}}",
        "models/stg.sql": "select id, email as contact from main.users",
        "models/public_ids.sql": "select id from {{ ref('stg') }}",
        "models/public_list.sql": "select * from {{ ref('stg') }}",
    }
    (tmp_path / "shop" / "models").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "shop" / name).write_text(text)
    with duckdb.connect(tmp_path / "w.duckdb") as connection:
        connection.execute("CREATE TABLE users (id int, email text)")
    dbt = dagster_dbt.DbtCliResource(str(tmp_path / "shop"), dbt_executable=str(Path(sys.executable).parent / "dbt"))

    @dagster_dbt.dbt_assets(manifest=dbt.cli(["compile"]).wait().target_path / "manifest.json")
    def models(context, dbt: dagster_dbt.DbtCliResource):
        yield from dbt.cli(["run"], context=context).stream()

    labels = {"main.users": {"columns": {"email": {"tags": "pii"}}}}
    config = CONFIG | {"datasets": labels, "policies": [{"deny": "pii", "in": "public_*"}]}
    shop = project(config, assets=[models], resources={"dbt": dbt})
    for _ in range(2):
        assert (built(shop.run()), shop.failing()) == (["public_ids", "stg"], ["public_list"])
