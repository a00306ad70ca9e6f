"""Queries and changes whose result goes somewhere: INTO a table, variables or a file, or back to the client."""

from __future__ import annotations

import re

from downwind.model.flow import WriteMode
from downwind.sql.changes import inserted
from downwind.sql.definitions import fill
from downwind.sql.dialects import MYSQL, TSQL
from downwind.sql.embedded import follow, query
from downwind.sql.relations import Relation
from downwind.sql.settings import assign, variable_name
from downwind.sql.statement import Statement
from downwind.sql.text import NAME, STRING, flatten, pattern, split_list
from downwind.sql.transfers import place, unload

_CHANGE = pattern(r"\b(?:insert|merge|update|delete|replace|upsert)\b(?! ?\()")
_OUTPUT_INTO = pattern(rf"\boutput\b.*?(\binto ({NAME}) ?(\( ?\))?)")
_RETURNING_INTO = pattern(r"\breturn(?:ing)?\b.*?(\b(?:bulk collect )?into\b.*)")
_INTO_FILE = pattern(rf"\binto (?:outfile|dumpfile|outfile s3) ({STRING})(?:(?!\bfrom\b).)*")
_INTO = pattern(
    rf"\b(?:bulk collect )?into (?P<modifiers>(?:(?:global|local|temp|temporary|unlogged|table|strict) )*)"
    rf"(?P<names>:?{NAME}(?: ?, ?:?{NAME})*)"
)
_ASSIGNED = pattern(r"(\bselect (?:top ?\(? ?\d* ?\)? )?|, ?)(@\w+) ?[+:]?=")


def run_query(statement: Statement, _: re.Match[str]) -> None:
    text = statement.text
    lowered = text.lower()
    if "into" in lowered or "@" in lowered:
        flat = flatten(text)
        if _CHANGE.search(pattern(r"\bfor update\b").sub("", flat)):
            _change(statement, flat)
            return
        if _select_into(statement, flat):
            return
    written = len(statement.session.entries)
    relation = follow(statement, text)
    if len(statement.session.entries) == written or (relation.items and not _CHANGE.search(flatten(text))):
        statement.report(relation)


def _change(statement: Statement, flat: str) -> None:
    text = statement.text
    if output := _OUTPUT_INTO.search(flat) if statement.dialect in TSQL else None:
        relation = follow(statement, text[: output.start(1)] + text[output.end(1) :])
        listed = split_list(text[output.start(3) + 1 : output.end(3) - 1]) if output[3] else []
        target = statement.dataset(output[2])
        items, positional = inserted(statement, target, list(map(statement.script.column, listed)), relation)
        statement.write(target, WriteMode.APPEND, items, relation.rows, positional=positional)
    elif returning := _RETURNING_INTO.search(flat):
        relation = follow(statement, text[: returning.start(1)])
        names = pattern(r"\binto\b(?: strict\b)?").split(returning[1])[1]
        _assign(statement, names, relation)
    else:
        follow(statement, text)


def _assign(statement: Statement, names: str, relation: Relation) -> None:
    assign(statement, [variable_name(statement, name) for name in split_list(names)], relation)


def _select_into(statement: Statement, flat: str) -> bool:
    text, session = statement.text, statement.session
    if file := _INTO_FILE.search(flat):
        unload(statement, query(statement, text[: file.start()] + text[file.end() :]), place(statement, file[1]))
    elif into := _INTO.search(flat):
        relation = query(statement, text[: into.start()] + text[into.end() :])
        names, modifiers = into["names"], into["modifiers"].lower()
        declared = statement.dialect not in TSQL and variable_name(statement, names) in session.variables
        if (
            declared
            or names[0] in "@:"
            or "," in names
            or "strict" in modifiers
            or statement.dialect in MYSQL | {"oracle"}
        ):
            _assign(statement, names, relation)
        else:
            target = session.create(statement.script.parts(names), temporary="temp" in modifiers)
            fill(statement, target, WriteMode.REPLACE, relation)
    elif statement.dialect in TSQL and (found := list(_ASSIGNED.finditer(flat))):
        for each in reversed(found):
            text = text[: each.start(2)] + text[each.end() :]
        _assign(statement, ", ".join(each[2] for each in found), query(statement, text))
    else:
        return False
    return True
