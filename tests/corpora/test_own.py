"""The project's own SQL cases, which are model-labelled.

reported.jsonl and reported-scripts.jsonl show kinds of fault that were reported against lineage tools.
constructs.jsonl has constructs that sqlglot.lineage or DataHub gets wrong.
"""

from pathlib import Path

import pytest
from tests.corpora.cases import compare, read_cases

CASES = [
    pytest.param(case, id=f"{path.stem}: {case['id']}")
    for path in sorted(Path(__file__).parent.glob("*.jsonl"))
    for case in read_cases(path)
]


@pytest.mark.parametrize("case", CASES)
def test_the_lineage_is_exactly_what_the_case_expects(case):
    actual, expected = compare(case)
    assert expected
    assert actual == expected
