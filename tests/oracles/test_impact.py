"""Check `diff_sql` against the truth: edit a random pipeline, build both versions in DuckDB and compare the data."""

import random

import pytest
from tests.oracles.pipelines import build, connect, differs, downstream, random_pipeline
from tests.oracles.queries import SOURCES, random_edit

import downwind

pytestmark = pytest.mark.suite("oracles")

SCHEMA = {name: dict.fromkeys(columns, "int") for name, columns in SOURCES.items()}


def edit_one_model(rng, db, queries):
    """Return the name of a model and an edit of its SQL that still builds."""
    while True:
        name = f"model_{rng.randrange(5)}"
        _, sql = random_edit(rng, queries[name])
        if sql != queries[name].sql() and build(db, name, sql):
            return name, sql


def rebuild(db, models, edited, before):
    """Return the tables after the edit. A model that no longer builds is None, and the models below it are left out."""
    after = dict(before)
    for name in [edited, *downstream(models, edited)]:
        if name not in after:
            continue
        after[name] = build(db, name, models[name])
        if after[name] is None:
            for unbuilt in downstream(models, name):
                after.pop(unbuilt, None)
    return after


@pytest.mark.parametrize("seed", range(300))
def test_no_model_breaks_or_changes_outside_the_impact_radius(seed):
    rng = random.Random(seed)
    with connect() as db:
        queries, before = random_pipeline(rng, db)
        old = {name: query.sql() for name, query in queries.items()}
        edited, sql = edit_one_model(rng, db, queries)
        new = old | {edited: sql}
        after = rebuild(db, new, edited, before)
    print(f"Before, {edited}: {old[edited]}", *(f"{name}: {sql}" for name, sql in new.items()), sep="\n")

    claims = downwind.diff_sql(old, new, dialect="duckdb", schema=SCHEMA).models
    for name, table in after.items():
        impact = str(claims[name].impact) if name in claims else "none"
        if table is None:
            assert impact != "none", f"{name} no longer builds"
        elif impact != "full":
            flagged = claims[name].columns if impact == "partial" else ()
            unflagged = [column for column in before[name].columns if column not in flagged]
            assert not differs(before[name], table, unflagged), f"{name} changed outside {flagged}"
