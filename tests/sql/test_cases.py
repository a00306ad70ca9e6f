import pytest
from tests.sql.cases import describe, read_cases


@pytest.mark.parametrize("case", read_cases(), ids=lambda case: f"{case.dialect}: {case.title}")
def test_each_case_has_its_flows(case):
    assert describe(case.lineage()) == case.expected
