"""The less usual shapes that definitions take."""

import threading

import dagster as dg
import duckdb
from tests.dagster_integration.conftest import built
from tests.dagster_integration.test_gate import DAYS


def test_multi_and_dynamic_partitions_are_held_and_resumed_by_key(project, make, broken):
    dyn = dg.DynamicPartitionsDefinition(name="c")
    multi = dg.MultiPartitionsDefinition({"d": DAYS, "r": dg.StaticPartitionsDefinition(["eu", "us"])})
    shop = project(
        assets=[
            make("a", partitions_def=multi),
            make("b", "a", partitions_def=multi),
            make("p", partitions_def=dyn),
            make("q", "p", partitions_def=dyn),
        ]
    )
    shop.instance.add_dynamic_partitions("c", ["k1", "k2"])
    broken |= {"a", "p"}
    key = dg.MultiPartitionKey({"d": "2024-03-02", "r": "eu"})
    shop.run("a", partition_key=key)
    shop.run("p", partition_key="k1")
    assert not shop.run("b", partition_key=key).success
    assert shop.run("b", partition_key=dg.MultiPartitionKey({"d": "2024-03-02", "r": "us"})).success
    assert [shop.run("q", partition_key=k).success for k in ("k1", "k2")] == [False, True]
    broken.clear()
    shop.run("a", partition_key=key)
    shop.run("p", partition_key="k1")
    assert (shop.tick(), shop.failing()) == ([["b"], ["q"]], [])


def test_an_asset_s_own_last_partition_and_an_observed_source_are_its_inputs(project, make, broken):
    @dg.observable_source_asset
    def outside():
        return dg.DataVersion("1")

    me = dg.AssetDep("a", partition_mapping=dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1))
    shop = project(assets=[outside, make("a", me, "outside", partitions_def=DAYS)])
    assert shop.run("outside").success and shop.run("a", partition_key="2024-03-02").success
    assert (shop.tick(), shop.lineage()) == ([], {"a": {"a", "outside"}})


def test_a_step_that_dagster_splits_around_another_asset_is_resumed_in_order(project, make, broken):
    @dg.multi_asset(specs=[dg.AssetSpec("x", deps=["s"]), dg.AssetSpec("z", deps=["m"])], can_subset=True)
    def several(context):
        for key in sorted(context.selected_asset_keys):
            yield dg.MaterializeResult(asset_key=key)

    shop = project(assets=[make("s"), several, make("m", "x")])
    assert built(shop.run()) == ["m", "s", "x", "z"]
    broken.add("s")
    shop.run("s")
    assert built(shop.run("x", "m", "z")) == []
    assert (shop.tick(), shop.plan()) == ([], ["s", "x", "m", "z"])
    broken.clear()
    shop.run("s")
    assert (shop.tick(), shop.failing()) == ([["m", "x", "z"]], [])


def test_a_check_that_cannot_run_holds_nothing(project, make, broken):
    @dg.asset_check(asset="a", blocking=True)
    def sound():
        assert not broken
        return dg.AssetCheckResult(passed=True)

    shop = project(assets=[make("a"), make("b", "a")], asset_checks=[sound])
    broken.add("rows")
    shop.run()
    assert (shop.failing(), shop.client.check("b").action, shop.tick()) == (["a.sound"], "proceed", [])
    broken.clear()
    shop.run("a")
    assert (shop.tick(), shop.failing()) == ([["b"]], [])


def test_a_failure_that_wrote_from_a_thread_is_bad_and_then_repaired(project, make, broken, tmp_path):
    @dg.asset
    def a():
        def work():
            with duckdb.connect(tmp_path / "w.duckdb") as c:
                c.execute("CREATE OR REPLACE TABLE a AS SELECT 1 AS id")

        t = threading.Thread(target=work)
        t.start()
        t.join()
        assert not broken

    shop = project(assets=[a, make("b", "a")])
    broken.add("a")
    shop.run("a")
    assert not shop.client.incidents()[0].stale and not shop.run("b").success
    broken.clear()
    shop.run("a")
    assert (shop.tick(), shop.failing(), shop.lineage()) == ([["b"]], [], {"w.main.a": set(), "b": {"w.main.a"}})


def test_a_location_with_no_assets_has_a_working_sensor(project):
    assert project().tick() == []


def test_a_narrowed_step_drops_the_held_asset_s_output_and_check(project, make, broken):
    @dg.multi_asset(
        outs={"x": dg.AssetOut(is_required=False), "y": dg.AssetOut(is_required=False)},
        deps=["a"],
        internal_asset_deps={"x": {dg.AssetKey("a")}, "y": set()},
        can_subset=True,
        check_specs=[dg.AssetCheckSpec("ok", asset=k, blocking=True) for k in "xy"],
    )
    def m(context):
        for n in "xy":
            if n in context.op_execution_context.selected_output_names:
                yield dg.Output(1, n)
        for k in context.selected_asset_check_keys:
            yield dg.AssetCheckResult(passed=True, asset_key=k.asset_key, check_name=k.name)

    @dg.asset
    def w(x, y):
        return x + y

    shop = project(assets=[make("a"), m, w])
    broken.add("a")
    shop.run("a")
    assert built(shop.run("x", "y", "w")) == ["y"]
    broken.clear()
    shop.run("a")
    assert (shop.tick(), shop.failing()) == ([["w", "x"]], [])


def test_a_failed_dependent_does_not_hold_the_asset_that_reads_its_table(project, broken, tmp_path):
    def sql(statement):
        with duckdb.connect(tmp_path / "w.duckdb") as connection:
            connection.execute(statement)

    @dg.asset
    def batch() -> None:
        sql("CREATE OR REPLACE TABLE batch AS SELECT max(id) + 1 AS id FROM history")

    @dg.asset(deps=[batch])
    def history() -> None:
        assert not broken
        sql("INSERT INTO history SELECT id FROM batch")

    sql("CREATE TABLE history (id INT)")
    shop = project(assets=[batch, history])
    shop.run()
    broken.add("history")
    shop.run()
    broken.clear()
    assert (shop.failing(), shop.run().success, shop.failing()) == (["history"], True, [])
