"""The tables of a statement that could not be followed, as far as its words show them."""

from __future__ import annotations

from collections.abc import Iterator

from downwind.errors import InputError
from downwind.model.dataset import Dataset
from downwind.model.flow import RESULT, STAR, Column, WriteMode
from downwind.sql.origins import COMPUTED, Origin
from downwind.sql.relations import Relation
from downwind.sql.statement import Statement
from downwind.sql.text import NAME, STRING, pattern

_TARGET = pattern(
    r"(?:\binto(?: table)?|\binsert(?: overwrite)?(?: into)?(?: table)?|\bmerge(?: into)?|\bdelete(?: from)?"
    r"|(?<!\bfor\s)(?<!\bdo\s)(?<!\bkey\s)\bupdate|\btruncate(?: table)?|^copy(?: into)?"
    r"|\b(create|alter|drop|undrop|replace)\b(?: \w+){0,4}? (?:table|view)(?: if(?: not)? exists)?)"
    rf"(?: top ?\( ?\d+ ?\)| only)? ({NAME})"
)
_CTE = pattern(rf"(?:\bwith(?: recursive)? |, ?)({NAME}) ?(?:\([^()]*\) ?)?as ?(?:not )?(?:materialized ?)?\(")
_TOKEN = pattern(rf"[(),;]|{STRING}|{NAME}")
_COLUMN_LIST = pattern(r"\([\w\s,\"]*\)")
_CALL = pattern(r" ?\(")
_OPENS_LIST = frozenset({"from", "join", "using", "clone", "apply"})
_ENDS_LIST = frozenset(
    {"where", "group", "order", "having", "select", "set", "union", "limit", "window", "qualify", "when", "returning"}
    | {"values", "into", "except", "intersect", "view", ";"}
)
_MODIFIERS = frozenset({"only", "lateral", "table", "stream"})
_KEYWORDS = (
    _ENDS_LIST | _OPENS_LIST | {"all", "first", "or", "with", "as", "stdin", "outfile", "directory", "local", "row"}
)
_FROM_IN_CALL = frozenset({"extract", "trim", "substring", "overlay", "substr"})


def recover(statement: Statement, masked: str, reason: str) -> None:
    """Notes an opaque write to each target that the text seems to have."""
    relation = recover_query(statement, masked, reason)
    session = statement.session
    targets: dict[Dataset, None] = {}
    for found in _TARGET.finditer(masked):
        if found[2].lower() not in _KEYWORDS and (target := _dataset(statement, found[2])):
            if found[1] and pattern(r"\b(?:temp|temporary|volatile)\b").search(found[0]):
                target = session.create(statement.script.parts(found[2]), temporary=True)
            if found[1]:
                session.learn(target, None, certain=False)
            targets[target] = None
    for target in targets or [RESULT]:
        statement.write(target, WriteMode.UNKNOWN, relation.items)


def recover_query(statement: Statement, masked: str, reason: str) -> Relation:
    """A result that depends on all of every table that the text seems to read."""
    statement.doubt(reason)
    ctes = {name.lower() for name in _CTE.findall(masked)}
    for name in dict.fromkeys(_names_read(masked)):
        if name[0] == "'":
            if statement.dialect == "duckdb" or "/" in statement.script.content(name):
                statement.sources += filter(None, [_dataset(statement, name)])
        elif name.lower() not in ctes and not statement.session.is_catalog(statement.script.parts(name)):
            statement.sources += filter(None, [_dataset(statement, name)])
    return Relation([(STAR, frozenset(Origin(Column(source, STAR), COMPUTED) for source in statement.sources))])


def _dataset(statement: Statement, name: str) -> Dataset | None:
    try:
        return statement.session.file(statement.script.content(name)) if name[0] == "'" else statement.dataset(name)
    except InputError:
        return None


def _names_read(masked: str) -> Iterator[str]:
    levels = [""]  # for each open bracket: "from" inside a list of tables, "call" where FROM is a function's
    expecting, previous = False, ""
    joins_with_using = pattern(r"\b(?:merge|delete)\b").search(masked)  # elsewhere it names a format or columns
    for found in _TOKEN.finditer(masked):
        word = found[0].lower()
        if word == "(":
            expecting = expecting and (previous != "using" or not _COLUMN_LIST.match(masked, found.start()))
            levels.append("call" if previous in _FROM_IN_CALL else "from" if expecting else "")
        elif word == ")":
            levels, expecting = levels if len(levels) == 1 else levels[:-1], False
        elif word == "using" and not joins_with_using:
            expecting = False
        elif word == "," or word in _OPENS_LIST:
            if word != "," and levels[-1] != "call" and previous not in ("distinct", "delete"):
                levels[-1] = "from"
            expecting = levels[-1] == "from" and previous not in ("distinct", "delete")
        elif word in ("pivot", "unpivot") and not _CALL.match(masked, found.end()):
            expecting = True
        elif word in _ENDS_LIST:
            levels[-1], expecting = "", False
        elif expecting and word not in _MODIFIERS:
            expecting = False
            if word not in _KEYWORDS and not word[0].isdigit() and not _CALL.match(masked, found.end()):
                yield found[0]
        previous = word
