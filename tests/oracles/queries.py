"""Seeded random SQL models, and realistic edits to them.

Every value is a small integer and every query is deterministic, so two builds of one
pipeline are equal and any difference after an edit is the edit's doing.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

SOURCES = {
    "raw_orders": ["k", "amount", "status", "qty", "region"],
    "raw_users": ["k", "age", "tier", "score"],
    "raw_events": ["k", "kind", "weight", "hour"],
}


@dataclass(frozen=True)
class Query:
    outputs: tuple[tuple[str, str], ...]  # (expression, name)
    source: str
    spare: tuple[str, ...] = ()  # expressions that an edit may add or filter on
    star: str = ""
    distinct: bool = False
    where: str = ""
    tail: str = ""
    cte: Query | None = None

    def sql(self) -> str:
        items = [self.star] * bool(self.star) + [f"{e} AS {name}" for e, name in self.outputs]
        parts = [
            f"WITH step AS ({self.cte.sql()})" if self.cte else "",
            "SELECT DISTINCT" if self.distinct else "SELECT",
            ", ".join(items),
            f"FROM {self.source}",
            f"WHERE {self.where}" if self.where else "",
            self.tail,
        ]
        return " ".join(filter(None, parts))


def source_rows(rng: random.Random, width: int) -> list[list[int | None]]:
    def cell() -> int | None:
        return None if rng.random() < 0.08 else rng.randrange(7)

    return [[rng.randrange(30), *(cell() for _ in range(width - 1))] for _ in range(40)]


def random_query(rng: random.Random, tables: dict[str, list[str]]) -> Query:
    """One model over `tables`. It may fail to bind; the caller then draws another."""
    names = list(tables)
    left, right = rng.choice(names[-4:]), rng.choice(names)
    mine = [f"t1.{c}" for c in tables[left]]
    theirs = [f"t2.{c}" for c in tables[right]]
    a, b, c = (rng.choice(mine) for _ in range(3))
    x, y = (rng.choice(theirs) for _ in range(2))
    one, two = f"{left} AS t1", f"{right} AS t2"

    def new(expression: str) -> tuple[str, str]:
        return expression, f"c{rng.randrange(10_000)}"

    def keep(refs: list[str]) -> tuple[tuple[str, str], ...]:
        chosen = rng.sample(refs, rng.randint(min(2, len(refs)), min(5, len(refs))))
        return tuple({ref[3:]: (ref, ref[3:]) for ref in chosen}.values())

    plain = Query(keep(mine), one, tuple(mine))

    def plus(*outputs: tuple[str, str]) -> Query:
        return replace(plain, outputs=plain.outputs + outputs)

    calc = new(f"{a} + {b}")
    rich = plus(calc, new(f"CASE WHEN {c} > 2 THEN {b} ELSE 0 END"))
    inner = [f"t1.{name}" for _, name in rich.outputs]
    totals = ((a, a[3:]), new(f"sum({b})"), new("count(*)"), new(f"max({c})"))
    grouped = Query(totals, one, (f"min({c})", b))
    pair = Query((new(a), new(b)), one, tuple(mine))
    shared = sorted(set(tables[left]) & set(tables[right]))
    order = ", ".join(str(i + 1) for i in range(len(plain.outputs)))
    setop = rng.choice(["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT"])
    join = rng.choice(["JOIN", "LEFT JOIN"])

    shapes = [
        plain,
        rich,
        rich,
        replace(rich, where=f"{c} > 1"),
        replace(plain, distinct=True),
        replace(plus(calc, new(f"{calc[1]} * 2")), where=rng.choice(["", f"{calc[1]} > 3"])),
        Query(keep(mine + theirs), f"{one} {join} {two} ON {a} = {x}", tuple(mine + theirs)),
        replace(plus(new(y)), source=f"{one} JOIN {two} USING ({rng.choice(shared or ['k'])})"),
        replace(plus(new(y)), source=f"{one} NATURAL JOIN {two}"),
        replace(grouped, tail=f"GROUP BY {a}"),
        replace(grouped, tail="GROUP BY 1"),
        replace(grouped, tail="GROUP BY ALL"),
        replace(grouped, tail=f"GROUP BY {a} HAVING {totals[1][1]} > 4"),
        plus(new(f"sum({a}) OVER (PARTITION BY {b})")),
        replace(plus(new("rank() OVER w")), tail=f"WINDOW w AS (PARTITION BY {a} ORDER BY {b})"),
        replace(plain, tail=f"QUALIFY rank() OVER (PARTITION BY {a} ORDER BY {b}) = 1"),
        replace(plain, tail=f"ORDER BY {order} LIMIT 15"),
        replace(plain, where=f"{a} IN (SELECT {x} FROM {two} WHERE {y} > 3)"),
        replace(plain, where=f"NOT EXISTS (SELECT * FROM {two} WHERE {x} = {a} AND {y} > 4)"),
        plus(new(f"(SELECT max({y}) FROM {two} WHERE {x} = {a})")),
        replace(pair, tail=f"{setop} SELECT {x}, {y} FROM {two}"),
        Query((), one, tuple(mine), star="*"),
        Query((), one, tuple(mine), star="*", tail=f"UNION ALL SELECT * FROM {two}"),
        Query((), one, tuple(mine), star=f"* EXCLUDE ({a[3:]})", distinct=rng.random() < 0.4),
        Query((calc,), one, tuple(mine), star=f"* REPLACE ({b} + 1 AS {a[3:]})"),
        Query(keep(inner), "step AS t1", tuple(inner), cte=rich),
        Query(keep(inner), "step AS t1", tuple(inner), cte=replace(rich, distinct=True)),
        Query((), "step AS t1", tuple(inner), star="*", where=f"{inner[0]} > 0", cte=rich),
        Query(keep(inner), f"({rich.sql()}) AS t1", tuple(inner)),
    ]
    return rng.choice(shapes)


def _at(rng: random.Random, q: Query, change: Callable[[str, str], list[tuple[str, str]]]) -> Query:
    if not q.outputs:
        return q
    i = rng.randrange(len(q.outputs))
    return replace(q, outputs=(*q.outputs[:i], *change(*q.outputs[i]), *q.outputs[i + 1 :]))


def _edit(rng: random.Random, q: Query, kind: str) -> Query:
    spare = rng.choice(q.spare)
    match kind:
        case "change expression":
            form = rng.choice(["({}) + 1", "({}) % 2", "coalesce({}, 9) * 3"])
            return _at(rng, q, lambda e, name: [(form.format(e), name)])
        case "add column":
            added = (rng.choice([spare, spare, f"{spare} + 1", "unnest([1, 2])"]), "added")
            i = rng.choice([len(q.outputs), len(q.outputs), 0])
            return replace(q, outputs=(*q.outputs[:i], added, *q.outputs[i:]))
        case "drop column":
            return _at(rng, q, lambda e, name: [])
        case "rename column":
            return _at(rng, q, lambda e, name: [(e, "renamed")])
        case "reorder columns":
            return replace(q, outputs=q.outputs[::-1])
        case "change filter":
            return replace(q, where=f"{spare} <> 3")
        case "toggle distinct":
            return replace(q, distinct=not q.distinct)
        case "change join":
            source = re.sub(r"t1 (LEFT )?JOIN", lambda m: "t1 JOIN" if m[1] else "t1 LEFT JOIN", q.source)
            return replace(q, source=source)
    raise ValueError(kind)


EDITS = ["change expression"] * 6 + ["add column"] * 3 + [
    "drop column", "rename column", "reorder columns", "change filter",
    "toggle distinct", "change join", "reformat", "rename aliases",
]  # fmt: skip


def random_edit(rng: random.Random, q: Query) -> tuple[str, str]:
    """The kind of edit and the edited SQL, which may equal the old SQL or fail to bind."""
    kind = rng.choice(EDITS)
    if kind == "reformat":
        return kind, "-- tidied\n" + q.sql().lower().replace(", ", ",\n    ")
    if kind == "rename aliases":
        return kind, re.sub(r"\b(t1|t2|step)\b", r"\1_x", q.sql())
    if q.cte and rng.random() < 0.6:
        return kind, replace(q, cte=_edit(rng, q.cte, kind)).sql()
    return kind, _edit(rng, q, kind).sql()
