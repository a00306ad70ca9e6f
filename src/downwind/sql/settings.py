"""Statements that change the session: USE, search paths, variables, cursors and conditions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from downwind.model.dataset import DEFAULT_NAMESPACE, ENGINES, file_database
from downwind.model.flow import EdgeKind
from downwind.sql.definitions import column_definitions
from downwind.sql.dialects import TSQL, TWO_LEVELS
from downwind.sql.embedded import follow, query
from downwind.sql.origins import CONSTANT, Rows
from downwind.sql.parsing import UnfollowedError
from downwind.sql.relations import UNNAMED, Relation, align, pool
from downwind.sql.session import Reading
from downwind.sql.statement import Statement
from downwind.sql.text import NAME, PART, STRING, bracketed, flatten, pattern, split_list

_SELECTS = pattern(r"\b(?:select|from)\b")
_IS_QUERY = pattern(r"[(\s]*(?:select|with)\b")


def use(statement: Statement, found: re.Match[str]) -> None:
    session, dialect = statement.session, statement.dialect
    kind = (found["kind"] or "").lower()
    parts = _setting(statement, found["name"])
    whole_database = (
        kind == "catalog"
        or (dialect in TSQL | {"snowflake"} and kind != "schema")
        or (dialect == "duckdb" and parts[0] in (session.database, *session.attached))
        or (dialect in TWO_LEVELS and session.database and not session.schema)
        or (dialect is None and kind == "database")
    )
    if len(parts) > 1:
        session.database, session.schema = parts[-2:]
    elif whole_database:
        first_schema = {"snowflake": "public", "duckdb": "main", "databricks": "default", "spark": "default"}
        session.database, session.schema = parts[0], first_schema.get(dialect or "", session.schema)
    else:
        session.schema = parts[0]
    session.later_schemas = ()


def _setting(statement: Statement, masked: str) -> list[str]:
    if masked[0] == "'":
        return statement.session.fold([(part, False) for part in statement.script.content(masked).split(".")])
    return statement.session.fold(statement.script.parts(masked))


def search_path(statement: Statement, found: re.Match[str]) -> None:
    session = statement.session
    written = [".".join(_setting(statement, item)) for item in split_list(found["path"])]
    names = [name.strip() for item in written for name in item.split(",")]
    schemas = [name for name in names if name not in ("$user", "pg_catalog", "pg_temp", "default", "")]
    if schemas:
        session.schema, session.later_schemas = schemas[0].rpartition(".")[2], schemas[1:]


def attach(statement: Statement, found: re.Match[str]) -> None:
    session, path = statement.session, statement.script.content(found["path"])
    engine = ENGINES.get(statement.dialect or "")
    if engine is None or engine.scheme not in ("duckdb", "sqlite"):
        return
    namespace, database = file_database(engine, path)
    alias = _setting(statement, found["alias"])[0] if found["alias"] else database or ""
    # Anything but an absolute path may hold credentials, and does not say which file it is.
    if path.startswith("/") and "?" not in path and session.namespace != DEFAULT_NAMESPACE:
        session.attached[alias] = namespace, database
    elif engine.scheme == "duckdb":
        session.attached[alias] = session.namespace, alias


def variable_name(statement: Statement, masked: str) -> str:
    return statement.script.column(masked).lstrip("@$")


def assign(statement: Statement, names: Sequence[str], relation: Relation) -> None:
    """A variable keeps all that it was ever given, since a branch may have been passed over."""
    variables = statement.session.variables
    used = Rows(relation.rows)  # no column is returned, so all that is read bears on the statement as a whole
    used.add(EdgeKind.FILTER, relation.everything())
    statement.report(Relation([], used))
    values = align([(UNNAMED, CONSTANT)] * len(names), relation)
    for name, value in zip(names, values, strict=True):
        items = relation.items if len(names) == 1 and len(relation.items) > 1 else [(UNNAMED, value)]
        earlier = variables.get(name)
        if earlier:
            statement.recall(earlier)
        rows = statement.session.guarded(Rows(relation.rows, *([earlier.relation.rows] if earlier else [])))
        for guard in statement.session.guards:
            statement.recall(guard)
        kept = [item for item in earlier.relation.items if item not in items] if earlier else []
        variables[name] = statement.keep(Relation(items + kept, rows))
        statement.session.constants.pop(name, None)


def _evaluate(statement: Statement, masked: str) -> Relation:
    """An expression or a query. One that names no table may be in any procedural syntax."""
    if _SELECTS.search(masked):
        return query(
            statement, masked if _IS_QUERY.match(flatten(masked)) or _is_one_query(masked) else f"SELECT {masked}"
        )
    variables = statement.session.variables
    used = [statement.recall(variables[word]) for word in re.findall(r"\w+", masked.lower()) if word in variables]
    value = pool(item for relation in used for item in [(UNNAMED, relation.everything())])
    return Relation([(UNNAMED, value)], Rows(*(relation.rows for relation in used)))


def _is_one_query(masked: str) -> bool:
    return bool(_IS_QUERY.match(masked)) and not bracketed(masked.strip())[1]


def set_variables(statement: Statement, found: re.Match[str]) -> None:
    text = found["rest"]
    one = pattern(rf"({NAME}|\( ?\))(?:[^=]*?:=| ?[-+]?=| .*?\b(?:default|for)\b) ?")
    items = split_list(text)
    for item in items if all(one.match(flatten(item)) for item in items) else [text]:
        if head := one.match(flatten(item)):
            names = [variable_name(statement, name) for name in split_list(item[: head.end(1)].strip("()"))]
            _set(statement, names, item[head.end() :])


def each(statement: Statement, found: re.Match[str]) -> None:
    """The variable of a FOR loop, whose value owes nothing to the branch that the loop is in."""
    session = statement.session
    guards, session.guards = session.guards, []
    name = variable_name(statement, found["name"])
    session.variables.pop(name, None)
    _set(statement, [name], found["rest"])
    session.guards = guards


def _set(statement: Statement, names: list[str], expression: str) -> None:
    statement.sources = []
    fresh = names[0] not in statement.session.variables
    assign(statement, names, _evaluate(statement, expression))
    if pattern(STRING).fullmatch(expression.strip()) and (statement.certain or fresh):
        statement.session.constants[names[0]] = statement.script.content(expression.strip())


def declare(statement: Statement, found: re.Match[str]) -> None:
    session, text = statement.session, found["rest"].strip()
    if table := pattern(r"(@\w+) (?:as )?table ?(?=\()").match(text):
        target = session.create([(table[1], False)], temporary=True)
        session.learn(target, column_definitions(statement, bracketed(text[table.end() :])[0]), certain=True)
        return
    if cursor := pattern(rf"(?:cursor ({PART})|({PART}) (?:\w+ ){{0,3}}cursor\b).*?\b(?:for|is)\b").match(
        flatten(text)
    ):
        _set(statement, [variable_name(statement, cursor[1] or cursor[2])], text[cursor.end() :])
        return
    names: list[str] = []
    for item in split_list(text):
        if name := pattern(PART).match(item):
            names.append(variable_name(statement, name[0]))
        if value := pattern(r":=|=|\bdefault\b").search(flatten(item)):
            for each in names[-1:] if item.startswith("@") else names:
                _set(statement, [each], item[value.end() :])
    _localize(statement, names)


def _localize(statement: Statement, names: list[str]) -> None:
    for name in names:
        statement.session.variables.setdefault(name, Reading(Relation([]), frozenset()))
    statement.session.local_variables.update(names)


def routine(statement: Statement, found: re.Match[str]) -> None:
    """A routine's header: its name, and its parameters, which hold nothing that can be traced."""
    statement.session.local_variables.clear()
    statement.session.guards.clear()
    if head := pattern(rf"(?:if not exists )?({NAME}) ?").match(found["rest"]):
        statement.session.defining = statement.script.column(head[1])
        statement.session.routines.add(statement.session.defining)
        rest = found["rest"][head.end() :]
        parameters = split_list(bracketed(rest)[0]) if rest.startswith("(") else []
        named = (pattern(rf"(?:(?:in|out|inout) )?({PART}) \S").match(parameter) for parameter in parameters)
        # In a body of plain SQL, a column hides a parameter, so parameters are never taken to come first.
        for name in filter(None, named):
            statement.session.variables.setdefault(
                variable_name(statement, name[1]), Reading(Relation([]), frozenset())
            )


def fetch(statement: Statement, found: re.Match[str]) -> None:
    cursor = statement.session.variables.get(variable_name(statement, found["cursor"]))
    if cursor:
        names = [variable_name(statement, name) for name in split_list(found["names"])]
        assign(statement, names, statement.recall(cursor))


def condition(statement: Statement, found: re.Match[str]) -> None:
    """What a branch tests decides whether the writes inside it happen."""
    text = found["rest"]
    if _SELECTS.search(text):
        try:
            relation = follow(statement, f"SELECT 1 WHERE {text}")
        except UnfollowedError:
            relation = _evaluate(statement, text)
    else:
        relation = _evaluate(statement, text)
    rows = Rows(relation.rows)
    rows.add(EdgeKind.FILTER, relation.everything())
    if statement.sources:
        statement.report(Relation([], rows))
        statement.session.guards.append(statement.keep(Relation([], rows)))


def evaluate(statement: Statement, found: re.Match[str]) -> None:
    """RETURN, PERFORM, ASSERT and the like, which matter only for what they read."""
    if _SELECTS.search(found["rest"]):
        statement.report(_evaluate(statement, pattern(rf" as {STRING}$").sub("", found["rest"])))
