"""Check the gate against the truth, on random pipelines whose data is really tracked."""

import random
from dataclasses import dataclass

import pytest
from tests.oracles.pipelines import build, connect, differs, downstream, random_pipeline
from tests.oracles.queries import SOURCES

import downwind

pytestmark = pytest.mark.suite("oracles")

SEEDS = range(50)


@dataclass(frozen=True)
class Job:
    name: str
    reads: list[str]
    writes: list[str]
    ignores_verdict: bool  # as in warn mode


def random_jobs(rng, prefix):
    jobs, tables = [], []
    for number in range(25):
        reads = rng.sample(tables[-10:], rng.randint(1, 3)) if number > 3 else []
        writes = [f"{prefix}_t{number}_{output}" for output in range(rng.choice([1, 1, 1, 2]))]
        jobs.append(Job(f"{prefix}.job{number}", reads, writes, rng.random() < 0.2))
        tables += writes
    return jobs


def check_two_days(client, seed):
    """Run 25 jobs each day. Some fail and are repaired later, and the waiting jobs poll in random order."""
    rng = random.Random(seed)
    jobs = random_jobs(rng, f"s{seed}")
    day_loaded = {table: 0 for job in jobs for table in job.writes}
    for job in jobs:
        client.record(job.name, reads=job.reads, writes=job.writes)
    for day in (1, 2):
        broken = {job.name for job in rng.sample(jobs, 4)}
        due, waiting = jobs[::-1], []
        while due or waiting:
            first_try = due and (not waiting or rng.random() < 0.7)
            job = due.pop() if first_try else waiting.pop(rng.randrange(len(waiting)))
            stale = any(day_loaded[table] < day for table in job.reads)
            assert client.check(job.name).action == ("block" if stale else "proceed"), f"{job.name} on day {day}"
            status = "held" if stale and not job.ignores_verdict else "failed" if job.name in broken else "success"
            client.record(job.name, status=status, reads=job.reads, writes=job.writes)
            if status == "failed" and rng.random() < 0.5:
                broken.remove(job.name)
            if status == "success" and not stale:
                day_loaded |= dict.fromkeys(job.writes, day)
            else:
                waiting.append(job)
        assert not client.incidents(), f"Every table of seed {seed} is rebuilt on day {day}."


def check_tangle(client, seed):
    """Let jobs that share tables and form cycles end in any way and order. Then run whatever is not blocked."""
    rng = random.Random(seed)
    tables = [f"x{seed}_t{number}" for number in range(7)]
    jobs = {
        f"x{seed}.job{number}": {
            "reads": rng.sample(tables, rng.randint(0, 2)),
            "writes": rng.sample(tables, rng.randint(1, 2)),
        }
        for number in range(7)
    }
    for name, lineage in jobs.items():
        client.record(name, **lineage)
    for name in rng.choices(list(jobs), k=15):
        client.record(name, status=rng.choice(["failed", "held", "success"]), **jobs[name])
    for _ in range(3 * len(jobs)):
        if not client.incidents():
            return
        for name in rng.sample(list(jobs), len(jobs)):
            blocked = client.check(name).action == "block"
            client.record(name, status="held" if blocked else "success", **jobs[name])
    pytest.fail(f"The incidents of seed {seed} never close.")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_is_blocked_exactly_when_an_input_lacks_that_days_data(client, seed):
    check_two_days(client, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_running_what_is_not_blocked_closes_every_incident_of_a_tangle(client, seed):
    check_tangle(client, seed)


@pytest.mark.suite("postgres")
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seeds", [SEEDS[::2], SEEDS[1::2]], ids=["even", "odd"])
def test_the_days_and_the_tangles_hold_in_a_growing_postgresql_store(postgres_store, seeds):
    for seed in seeds:
        for check in (check_two_days, check_tangle):
            with downwind.connect(postgres_store) as client:
                check(client, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_model_that_a_damaged_column_changes_is_blocked(client, seed):
    rng = random.Random(seed)
    with connect() as db:
        queries, before = random_pipeline(rng, db)
        models = {name: query.sql() for name, query in queries.items()}
        for name, columns in SOURCES.items():
            definitions = ", ".join(f"{column} int" for column in columns)
            client.record(name, sql=f"CREATE TABLE {name} ({definitions})", dialect="duckdb")
        for name, sql in models.items():
            client.record(name, sql=f"CREATE OR REPLACE TABLE {name} AS {sql}", dialect="duckdb")

        source = max(SOURCES, key=lambda name: len(downstream(models, name)))
        column = rng.choice(SOURCES[source])
        client.open_incident(source, columns=[column], reason="damaged")
        blocked = {name for name in models if client.check(name).action == "block"}

        db.execute(f"UPDATE {source} SET {column} = (coalesce({column}, 1) * 3 + rowid) % 7")
        after = {name: build(db, name, sql) for name, sql in models.items()}
    assert {name for name, table in before.items() if differs(table, after[name], table.columns)} <= blocked
