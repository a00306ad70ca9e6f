"""A routine's body counts for a run only if the run calls it. The expectations are model-labelled."""

import pytest

from downwind.model.flow import WriteMode
from downwind.sql import analyze_sql, resolve

LOAD = "INSERT INTO t (x) SELECT a FROM s"
# The dialect, a definition whose body is LOAD, and a statement that runs it.
ROUTINES = [
    ("postgres", f"CREATE OR REPLACE FUNCTION d.f() RETURNS void LANGUAGE sql AS $$ {LOAD} $$", "SELECT d.f()"),
    ("postgres", f"CREATE FUNCTION f(d date) RETURNS void AS '{LOAD}' LANGUAGE sql", "SELECT * FROM f(now()::date)"),
    ("postgres", f"CREATE FUNCTION f() RETURNS int AS $$ BEGIN {LOAD}; RETURN 1; END $$ LANGUAGE plpgsql",
     "DO $$ DECLARE n int; BEGIN n := f(); END $$"),
    ("postgres", f"CREATE PROCEDURE p() LANGUAGE sql BEGIN ATOMIC SELECT 1; {LOAD}; END", "CALL p()"),
    ("postgres", f"DO $a$ BEGIN CREATE PROCEDURE p() LANGUAGE sql AS $b$ {LOAD} $b$; END $a$", "CALL p()"),
    ("postgres", f"CREATE FUNCTION f() RETURNS trigger AS $$ BEGIN {LOAD}; RETURN NEW; END $$ LANGUAGE plpgsql; "
     "CREATE TRIGGER g AFTER INSERT ON u REFERENCING NEW TABLE AS n FOR EACH ROW EXECUTE FUNCTION f()",
     "INSERT INTO u VALUES (1)"),
    ("postgres", f"CREATE RULE r AS ON INSERT TO u DO ALSO {LOAD}", "INSERT INTO u VALUES (1)"),
    ("postgres", f"CREATE RULE r AS ON UPDATE TO u DO INSTEAD (NOTIFY u; {LOAD})", "UPDATE u SET a = 1"),
    ("redshift", f"CREATE PROCEDURE p(n IN int) AS $$ BEGIN {LOAD}; END; $$ LANGUAGE plpgsql", "CALL p(1)"),
    ("snowflake", f"CREATE PROCEDURE p() RETURNS INT LANGUAGE SQL EXECUTE AS OWNER AS BEGIN {LOAD}; END", "CALL p()"),
    ("snowflake", f"CREATE PROCEDURE p() RETURNS INT AS DECLARE n INT; m INT; BEGIN {LOAD}; END", "CALL p()"),
    ("snowflake", f"CREATE TASK k WAREHOUSE = w WHEN SYSTEM$STREAM_HAS_DATA('s') AS {LOAD}; ALTER TASK k RESUME",
     "EXECUTE TASK k"),
    ("snowflake", f"CREATE TASK k AS EXECUTE IMMEDIATE $$ BEGIN {LOAD}; END $$", "EXECUTE TASK k"),
    ("snowflake", f"CREATE ALERT k SCHEDULE = '1 minute' IF (EXISTS (SELECT 1)) THEN {LOAD}", "EXECUTE ALERT k"),
    ("bigquery", f"CREATE PROCEDURE `p.d.p`() OPTIONS (strict_mode = false) BEGIN DECLARE n INT64; "
     f"IF n > 0 THEN SET n = 1; END IF; {LOAD}; END", "CALL `p.d.p`()"),
    ("databricks", f"CREATE PROCEDURE p() LANGUAGE SQL SQL SECURITY INVOKER AS BEGIN {LOAD}; END", "CALL p()"),
    ("mysql", f"CREATE DEFINER=`etl`@`%` PROCEDURE p() main: BEGIN DECLARE n INT; {LOAD}; END main", "CALL p"),
    ("mysql", f"CREATE PROCEDURE p() MODIFIES SQL DATA {LOAD}", "CALL p()"),
    ("mysql", f"CREATE TRIGGER g BEFORE DELETE ON u FOR EACH ROW {LOAD}", "DELETE FROM u WHERE a"),
    ("mysql", f"CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO BEGIN SET @a = 1; {LOAD}; END", None),
    ("sqlite", f"CREATE TRIGGER g AFTER UPDATE OF a ON u WHEN new.a IS NULL BEGIN {LOAD}; END", "UPDATE u SET a = 1"),
    ("tsql", f"CREATE PROCEDURE dbo.p @n AS INT = 1 AS SET NOCOUNT ON; {LOAD}\nGO\n", "EXEC dbo.p @n = 2"),
    ("tsql", f"CREATE OR ALTER PROC p AS BEGIN {LOAD} END\nGO\n", "EXECUTE p"),
    ("tsql", f"CREATE TRIGGER g ON u AFTER INSERT, UPDATE AS {LOAD}\nGO\n", "INSERT u VALUES (1)"),
    ("oracle", f"CREATE PROCEDURE p (d IN DATE) IS n NUMBER; PROCEDURE q IS BEGIN {LOAD}; END; BEGIN q; END p;\n/\n",
     "BEGIN p(SYSDATE); END;"),
    ("oracle", f"CREATE PACKAGE k AS PROCEDURE p; END k; CREATE PACKAGE BODY k AS n NUMBER; "
     f"FUNCTION f RETURN NUMBER IS BEGIN RETURN 1; END; PROCEDURE p IS BEGIN {LOAD}; END p; END k", "CALL k.p()"),
    ("oracle", f"CREATE TRIGGER g FOR INSERT ON u COMPOUND TRIGGER BEFORE STATEMENT IS BEGIN NULL; END BEFORE "
     f"STATEMENT; AFTER STATEMENT IS BEGIN {LOAD}; END AFTER STATEMENT; END g", "INSERT INTO u VALUES (1)"),
    ("teradata", f"REPLACE MACRO m (n INTEGER) AS (SELECT 1; {LOAD};)", "EXEC m (1)"),
]  # fmt: skip


@pytest.mark.parametrize(("dialect", "definition", "call"), ROUTINES)
def test_a_body_counts_for_a_run_only_if_the_run_calls_it(dialect, definition, call):
    defined = resolve([f"{definition}; TRUNCATE TABLE later"], dialect=dialect, uncalled_routines=False)
    assert (defined.reads, defined.writes, defined.problems) == (set(), {"later"}, ())
    assert [flow.mode for flow in defined.flows] == [WriteMode.EMPTY]
    lineages = [analyze_sql(definition, dialect=dialect)]
    if call:
        lineages += [resolve([definition, call], dialect=dialect, uncalled_routines=False)]
        lineages += [analyze_sql(f"{definition}; {call}", dialect=dialect)]
    for lineage in lineages:
        (flow,) = (flow for flow in lineage.flows if flow.target.name == "t")
        assert ([f"{edge.source} {edge.target}" for edge in flow.edges], lineage.problems) == (["s.a t.x"], ())


@pytest.mark.parametrize(
    ("dialect", "definition", "query"),
    [
        ("duckdb", "CREATE MACRO m() AS TABLE SELECT a, b FROM s", "SELECT a FROM m()"),
        ("duckdb", "CREATE MACRO m() AS (SELECT max(a) FROM s)", "SELECT m()"),
        ("bigquery", "CREATE TABLE FUNCTION d.f() AS SELECT a, b FROM s", "SELECT a FROM d.f()"),
        ("snowflake", "CREATE FUNCTION f() RETURNS TABLE (p INT, q INT) AS 'SELECT a, b FROM s'",
         "SELECT p FROM TABLE(f())"),
        ("snowflake", "CREATE FUNCTION f() RETURNS INT AS $$ 2 * (SELECT max(a) FROM s) $$", "SELECT f()"),
        ("databricks", "CREATE FUNCTION f() RETURNS TABLE RETURN SELECT a, b FROM s", "SELECT a FROM f()"),
        ("tsql", "CREATE FUNCTION dbo.f() RETURNS TABLE AS RETURN (SELECT a, b FROM s)", "SELECT a FROM dbo.f()"),
        ("tsql", "CREATE FUNCTION dbo.f() RETURNS @r TABLE (p INT) AS BEGIN INSERT @r (p) SELECT a FROM s RETURN END",
         "SELECT p FROM dbo.f()"),
        ("mysql", "CREATE FUNCTION f() RETURNS INT READS SQL DATA RETURN 1 + (SELECT max(a) FROM s)", "SELECT f()"),
    ],
)  # fmt: skip
def test_a_function_gives_its_rows_to_the_query_that_calls_it(dialect, definition, query):
    assert resolve([definition], dialect=dialect, uncalled_routines=False).flows == ()
    lineage = resolve([definition, f"INSERT INTO t (x) {query}"], dialect=dialect, uncalled_routines=False)
    edges = {str(edge.source) for edge in lineage.edges if edge.direct and str(edge.target) == "t.x"}
    assert (edges, lineage.problems) == ({"s.a"}, ())


def modes(*scripts, dialect="postgres"):
    lineage = resolve(scripts, dialect=dialect, uncalled_routines=False)
    return [f"{flow.target} {flow.mode}" for flow in lineage.flows]


def test_a_body_runs_at_each_call_and_is_as_certain_as_the_call():
    define = "CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN {} TRUNCATE t; END $$"
    assert modes(define.format(""), "CALL p()", LOAD, "CALL p()") == ["t empty", "t append", "t empty"]
    assert modes(define.format(""), "DO $$ BEGIN IF x THEN CALL p(); END IF; END $$") == ["t merge"]
    assert modes(define.format("IF x THEN RETURN; END IF;"), "CALL p()") == ["t merge"]


@pytest.mark.parametrize(
    "scripts",
    [
        [f"CREATE PROCEDURE a.p() LANGUAGE sql AS $$ {LOAD} $$", "CALL b.p()"],
        ["CREATE PROCEDURE p() LANGUAGE plpython3u AS $$ pass $$", "CALL p()"],
        ["DO $$ BEGIN PERFORM pg_sleep(1); PERFORM load_day(1); END $$"],
        ["SELECT load_day(now()::date)"],
    ],
)
def test_a_call_of_a_body_that_is_not_seen_is_reported(scripts):
    lineage = resolve(scripts, dialect="postgres", uncalled_routines=False)
    assert not lineage.writes
    assert ["whose body is not seen" in problem for problem in lineage.problems] == [True]


def test_a_body_with_no_end_does_not_hide_what_follows_it():
    assert modes(f"CREATE PROCEDURE p() BEGIN SELECT 1; {LOAD}", dialect="mysql") == ["t append"]


def test_a_definition_in_dynamic_sql_does_not_run_its_body():
    assert modes(f"EXEC('CREATE PROCEDURE p AS {LOAD}')", dialect="tsql") == []


def test_recursion_and_a_tree_of_calls_come_to_an_end():
    assert modes(f"CREATE PROCEDURE p() BEGIN {LOAD}; CALL p(); END; CALL p()", dialect="mysql") == ["t append"]
    tree = [f"CREATE PROCEDURE p{n}() BEGIN {f'CALL p{n + 1}(); ' * 10} END" for n in range(9)]
    assert "too many calls" in " ".join(
        resolve([*tree, "CALL p0()"], dialect="mysql", uncalled_routines=False).problems
    )


def test_a_body_keeps_its_lineage_if_the_statement_that_calls_it_is_not_followed():
    sql = f"CREATE FUNCTION f() RETURNS int AS $$ {LOAD} $$ LANGUAGE sql; INSERT INTO IDENTIFIER($1) SELECT f()"
    lineage = analyze_sql(sql, dialect="snowflake")
    assert lineage.problems and "t" in lineage.writes
