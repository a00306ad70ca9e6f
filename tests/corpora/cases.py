"""Compare `analyze_sql` with cases in JSON Lines files.

A case holds `sql`, `dialect`, an optional `schema`, and the expected `reads` and `writes`, or direct column `edges`,
or both. Letter case is ignored, and so is whether a statement that writes a table also counts as reading it.
"""

import json

import downwind


def read_cases(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def lowered(names):
    return {str(name).lower() for name in names}


def compare(case):
    """Return what Downwind finds and what the case expects, in the same form."""
    defaults = {"default_database": case.get("default_db"), "default_schema": case.get("default_schema")}
    analysis = downwind.analyze_sql(case["sql"], dialect=case["dialect"], schema=case.get("schema"), **defaults)
    actual, expected = {}, {}
    if case.get("writes") is not None:
        writes = lowered(case["writes"])
        actual |= {"writes": lowered(analysis.writes), "reads": lowered(analysis.reads) - writes}
        expected |= {"writes": writes, "reads": lowered(case["reads"]) - writes}
    if case.get("edges") is not None:
        actual["edges"] = lowered(f"{edge.source} -> {edge.target}" for edge in analysis.edges if edge.direct)
        expected["edges"] = lowered(f"{source} -> {target}" for source, target in case["edges"])
    return actual, expected
