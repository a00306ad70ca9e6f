"""Public SQL corpora, which are not in the repository. `make test-corpora CORPORA=FOLDER` runs these tests."""

import json
import os
from pathlib import Path

import pytest
from tests.corpora.cases import compare, read_cases

import downwind

pytestmark = pytest.mark.suite("corpora")


def corpus_file(name):
    path = Path(os.environ.get("CORPORA", ""), name)
    if not path.is_file():
        pytest.fail(f"There is no {path}. Run `make test-corpora CORPORA=FOLDER` with its folder.", pytrace=False)
    return path


def test_nearly_all_of_datahubs_cases_match():
    """A few of these cases follow DataHub's own conventions, such as keeping Redshift's temporary tables."""
    results = {case["id"]: compare(case) for case in read_cases(corpus_file("datahub.jsonl"))}
    wrong = [name for name, (actual, expected) in results.items() if actual != expected]
    assert 1 - len(wrong) / len(results) >= 0.94, wrong


@pytest.mark.parametrize(("benchmark", "count"), [("tpch", 22), ("tpcds", 99)])
def test_every_tpc_query_is_understood_and_reads_only_tables_of_its_schema(benchmark, count):
    schema = json.loads(corpus_file(f"{benchmark}.schema.json").read_text(encoding="utf-8"))
    cases = read_cases(corpus_file(f"{benchmark}.jsonl"))
    assert len(cases) == count
    for case in cases:
        analysis = downwind.analyze_sql(case["sql"], dialect=case["dialect"], schema=schema)
        assert not analysis.problems, case["id"]
        assert set() < set(map(str, analysis.reads)) <= set(schema), case["id"]
