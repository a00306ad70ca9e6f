"""Runs a script's statements through the handler for each kind. One that fails costs only itself."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from downwind.errors import SqlError
from downwind.sql import alterations, definitions, settings, transfers
from downwind.sql.blocks import steps_of
from downwind.sql.dumps import without_repeated_rows
from downwind.sql.outputs import run_query
from downwind.sql.parsing import MAX_LENGTH, LimitError, UnfollowedError, is_built_in
from downwind.sql.queries import relation_of
from downwind.sql.recovery import recover
from downwind.sql.session import Session
from downwind.sql.statement import Statement
from downwind.sql.text import NAME, PART, STRING, Script, flatten, pattern
from downwind.sql.transfers import PLACE

MAX_BODY_DEPTH = 8
_STEP_WORDS = {"CONDITION": "IF", "EACH": "FOR"}
_BUILT_IN = pattern(
    r"pg_|current_|set_?(?:config|val)|nextval|currval|lastval|txid_|to_reg|has_|inet_|gen_|uuid_|clock_"
)
_SHOWN_PAST_LIMIT = 10_000
_IDENTIFIER = pattern(rf"\b(?:identifier|table) ?\( ?(?:({STRING})|[$:]?(\w+)) ?\)")
_ARGUMENTS = pattern(r"\busing\b|,")
_QUOTED_VALUE = pattern(rf"(\bformat ?\( ?{STRING}|\bquote(?:_literal|_nullable)? ?\()(?:[^()]|\([^()]*\))*")
_PLAIN_NAME = re.compile(r'(?:[\w$-]+|"[^".]+"|`[^`.]+`)(?:\.(?:[\w$-]+|"[^".]+"|`[^`.]+`))*')

Handler = Callable[[Statement, re.Match[str]], None]


def run(session: Session, sql: str) -> None:
    session.length = 0
    _run(session, Script(sql, session.dialect), None)
    session.guards.clear()
    session.local_variables.clear()


def _run(session: Session, script: Script, parent: Statement | None, *, shown: bool = True) -> None:
    numbers: dict[int, int] = {}
    session.withheld |= any(script.loose.values())
    for step in steps_of(script):
        if step.position not in numbers:
            session.statements += 1
            session.length += 0 if parent else len(step.text)
            numbers[step.position] = session.statements
        certain = step.certain and (parent is None or parent.certain)
        if certain:
            session.guards.clear()
            session.defining = ""
        if not step.in_block and parent is None:
            session.local_variables.clear()
        within = session.length <= MAX_LENGTH
        text = without_repeated_rows(step.text) if within else step.text
        told = text if within else text[:_SHOWN_PAST_LIMIT]
        sql = parent.sql if parent and not shown else script.strip(_as_written(told))
        statement = Statement(session, script, text, sql, numbers[step.position], certain, relation_of)
        statement.depth = parent.depth + 1 if parent else 0
        written = len(session.entries)
        _attempt(statement, parent)
        if session.vocabulary:
            unknown = statement.uses_unknown_table(session.entries[written:])
            session.vocabulary.end_statement(script, _as_written(told), has_unknown_table=unknown)


def _as_written(text: str) -> str:
    word, _, rest = text.partition(" ")
    return f"{_STEP_WORDS[word]} {rest}" if word in _STEP_WORDS else text


def _attempt(statement: Statement, parent: Statement | None) -> None:
    session, script = statement.session, statement.script
    written = len(session.entries)
    try:
        if session.length > MAX_LENGTH:
            raise LimitError(f"its script is longer than {MAX_LENGTH:,} characters")
        _dispatch(statement)
        return
    except LimitError as error:
        if session.refuses:
            raise SqlError(f"Statement {statement.number} is refused: {error}. Split it into smaller ones.") from None
        reason = str(error)
    except UnfollowedError as error:
        reason = str(error)
    except Exception as error:
        if isinstance(error, SqlError):
            raise
        # A shape of tree that was not foreseen. The message may quote the SQL, so only its type is told.
        reason = f"it has a form that is not understood ({type(error).__name__})"
    del session.entries[written:]
    # What is in a body and is not understood may be no code at all, so it is not stored.
    recover(replace(statement, script=script, sources=[], sql=(parent or statement).sql), statement.text, reason)


def _dispatch(statement: Statement) -> None:
    if statement.dialect in ("snowflake", "databricks", "spark", None):
        statement.text = _IDENTIFIER.sub(lambda found: _spelt_out(statement, found), statement.text)
    for source, handler in _KINDS:
        if found := pattern(source).match(statement.text):
            handler(statement, found)
            return
    raise UnfollowedError("it is of a kind that is not understood")


def _spelt_out(statement: Statement, found: re.Match[str]) -> str:
    """IDENTIFIER('name') as the name, where that is known."""
    script = statement.script
    name = script.content(found[1]) if found[1] else statement.session.constants.get(found[2].lower(), "")
    if not _PLAIN_NAME.fullmatch(name):
        return found[0]
    return ".".join(script.quote_name(part[1:-1]) if part[0] in '"`' else part for part in name.split("."))


def _nothing(statement: Statement, found: re.Match[str]) -> None:
    """It has no bearing on data."""


def _again(statement: Statement, found: re.Match[str]) -> None:
    """A prefix before the statement that really runs."""
    statement.text, statement.depth = found["rest"], statement.depth + 1
    if statement.depth > MAX_BODY_DEPTH:
        raise UnfollowedError("it has too many prefixes")
    _dispatch(statement)


def _body(statement: Statement, found: re.Match[str]) -> None:
    """Code that is given whole in one string."""
    script = statement.script
    if statement.depth >= MAX_BODY_DEPTH or pattern(r"\blanguage (?!plpgsql\b|sql\b)").search(statement.text):
        raise UnfollowedError("its body is not plain SQL")
    body = Script(script.content(found["body"]), statement.dialect)
    _run(statement.session, body, statement, shown=script.is_dollar_quoted(found["body"]))


def _dynamic(statement: Statement, found: re.Match[str]) -> None:
    """The strings that it is built from may still name its tables."""
    script, constants = statement.script, statement.session.constants
    code = _QUOTED_VALUE.sub(r"\1", found["rest"])
    arguments = _ARGUMENTS.search(flatten(code))
    words = pattern(rf"{STRING}|\w+").findall(code[: arguments.start() if arguments else None])
    pieces = [script.content(word) if word[0] == "'" else constants.get(word.lower(), "") for word in words]
    inner = Script(" ? ".join(filter(None, pieces)), statement.dialect)
    # A name that runs into a part that is not known is only the start of one.
    masked = pattern(rf"{NAME}(?<=[._])(?: \?|%|$)|{NAME}\.(?= \?|%)").sub("?", inner.masked)
    recover(replace(statement, script=inner), masked, "it runs SQL that is built at run time")


def _call(statement: Statement, found: re.Match[str]) -> None:
    if statement.script.column(found["name"]) not in statement.session.routines:
        raise UnfollowedError("it calls a procedure, whose body is not seen")


def _select_call(statement: Statement, found: re.Match[str]) -> None:
    """PostgreSQL runs a stored function with a bare SELECT."""
    name = statement.script.column(found["name"])
    own = statement.dialect == "postgres" and not _BUILT_IN.match(found["name"]) and not is_built_in(name, "postgres")
    (_call if own else run_query)(statement, found)


def _cache(statement: Statement, found: re.Match[str]) -> None:
    statement.text = f"CREATE TEMPORARY VIEW {found['name']} AS {found['query']}"
    _dispatch(statement)


def _many_tables(statement: Statement, found: re.Match[str]) -> None:
    raise UnfollowedError("it acts on tables that it does not name")


_OBJECT = r"(?:table|view|model|synonym|stream)"
_OTHER_OBJECT = (
    r"(?:index|schema|database|sequence|type|role|user|stage|policy|extension|secret|tag|publication|statistics)"
)
_NO_BEARING = (
    r"(?:begin|start|commit|rollback|abort|end|savepoint|save|release|set|reset|unset|grant|revoke|deny|comment"
    r"|analy[sz]e"
    r"|vacuum|reindex|cluster|pragma|show|desc|describe|explain|lock|unlock|listen|unlisten|notify|discard|deallocate"
    r"|checkpoint|force|install|load(?! data\b)|attach|detach|print|raise|raiserror|throw|signal|resignal|null"
    r"|exit|leave"
    r"|break|continue|iterate|goto|open|close|fetch|move|get (?:stacked |current )?diagnostics|waitfor|dbcc"
    r"|optimize|msck"
    r"|repair|refresh|cache|uncache|clear|invalidate|compute|collect|flush|kill|system|add|list|ls|remove|rm|use|check"
    r"|create|alter|drop|update statistics|dbms_output|dbms_stats|(?:exec\w*|call) dbms_stats|whenever|prompt|spool)\b"
)
_KINDS: list[tuple[str, Handler]] = [
    (rf"select (?P<name>{NAME})\([^()]*\)$", _select_call),
    (r"\(|(?:select|sel|with|from|values|table|pivot|unpivot|insert|ins|merge|delete|update(?! statistics\b)"
     r"|upsert)\b", run_query),
    (
        rf"(?:create|replace(?= (?:table|view)\b)|alter(?= view {NAME} ?(?:\([^()]*\) ?)?as\b))"
        rf"(?P<modifiers>(?:(?!\b{_OTHER_OBJECT}\b)[^()]){{0,160}}?)\b(?P<kind>{_OBJECT}) (?!log on\b)"
        rf"(?P<lazily>if not exists )?(?P<name>{NAME})(?<!identifier)",
        definitions.create,
    ),
    (r"replace\b", run_query),
    (rf"drop (?:\w+ ){{0,2}}?{_OBJECT} (?:if exists )?(?!identifier ?\()(?P<names>.+)", definitions.drop),
    (r"truncate (?:table )?(?:if exists )?(?!identifier ?\(|table identifier ?\()(?P<names>.+)", definitions.truncate),
    (rf"refresh (?:materialized view|streaming table) (?:concurrently )?(?P<name>{NAME})", definitions.refresh),
    (rf"alter (?:dynamic table|materialized view) (?P<name>{NAME}) (?:refresh|rebuild)\b", definitions.refresh),
    (rf"alter schema (?P<schema>{NAME}) transfer (?:object ?:: ?)?(?P<name>{NAME})", alterations.transfer),
    (
        rf"alter (?:\w+ )?(?:table|view) (?:if exists )?(?:only )?(?P<name>{NAME})"
        r"(?>(?: on cluster \S+)?)(?P<rest>\s.*)",
        alterations.alter,
    ),
    (r"rename (?:table |object ?(?::: ?)?)?(?P<pairs>.+)", alterations.rename_tables),
    (rf"exchange tables (?P<one>{NAME}) and (?P<other>{NAME})", alterations.exchange_tables),
    (
        rf"(?:exec\w* )?(?:\w+\.)*sp_rename (?:@\w+ ?= ?)?(?P<old>{STRING}) ?, ?(?:@\w+ ?= ?)?(?P<new>{STRING})"
        rf"(?: ?, ?(?:@\w+ ?= ?)?(?P<kind>{STRING}))?",
        alterations.sp_rename,
    ),
    (
        rf"(?:create|alter|drop|truncate)\b[^()]{{0,60}}?\bidentifier ?\(|(?:create|alter|drop) "
        rf"(?:\w+ ){{0,3}}(?:table|view) (?!{NAME})"
        r"|(?:create|alter|drop) (?:\w+ ){0,3}?(?:schema|database)\b.*\b(?:clone|swap|cascade|rename)\b",
        _many_tables,
    ),
    (r"copy\b ?(?:into )?(?P<rest>.+)", transfers.copy),
    (rf"load data\b.*?(?P<place>{STRING})[\w\s]*? into table (?P<name>{NAME})", transfers.load),
    (rf"load data (?:into|overwrite) (?:temp\w* table )?(?P<name>{NAME})", transfers.load),
    (rf"bulk insert (?P<name>{NAME}) from (?P<place>{STRING})", transfers.load),
    (rf"unload ?\((?P<query>.*)\) ?to (?P<place>{STRING})", transfers.export),
    (rf"export data\b.*?\buri ?= ?(?P<place>{STRING}).*?\) ?as\b(?P<query>.+)", transfers.export),
    (rf"(?:put|get) (?P<source>{PLACE}|file:\S+) (?P<target>{PLACE}|file:\S+)", transfers.put),
    (rf"use (?!(?:role|warehouse|secondary)\s)(?:(?P<kind>database|schema|catalog) )?(?P<name>{NAME}"
     rf"|{STRING})$", settings.use),
    (rf"(?:set (?P<kind>catalog)|database) (?P<name>{NAME}|{STRING})$", settings.use),
    (
        r"(?:set|alter session set) (?:session |local )?(?:search_path|(?:current[_\s])?schema"
        r"|@@dataset_id)\b ?(?:to\b|=)? ?(?P<path>.+)",
        settings.search_path,
    ),
    (rf"attach (?:database )?(?:if not exists )?(?P<path>{STRING})(?: as (?P<alias>{PART}))?", settings.attach),
    (r"(?:set|let) (?:var |variable )?(?P<rest>.+)", settings.set_variables),
    (rf"(?P<rest>{NAME} ?:=.+)", settings.set_variables),
    (r"declare (?:or replace )?(?:variable )?(?P<rest>.+)", settings.declare),
    (rf"open (?P<rest>{PART} for .+)", settings.set_variables),
    (rf"fetch (?:\w+ )*?(?P<cursor>{PART}) (?:bulk collect )?into (?P<names>.+)", settings.fetch),
    (rf"EACH (?P<name>{PART}) := (?P<rest>.*)", settings.each),
    (r"CONDITION (?P<rest>.*)", settings.condition),
    (r"ROUTINE ?(?P<rest>.*)", settings.routine),
    (rf"(?:do(?: language \w+)?|execute immediate(?= {STRING}$)) ?(?P<body>{STRING})", _body),
    (r"explain (?:analy[sz]e(?: verbose)? |\([^()]*\banaly[sz]e\b(?! (?:false|off))[^()]*\) ?)(?P<rest>.+)", _again),
    (rf"(?:prepare {PART} ?(?:\([^()]*\) ?)?as|summarize(?= select\b)|locking .*? for \w+|return query|return "
     r"(?=execute)) ?(?P<rest>.+)", _again),
    (r"(?:return|perform(?=.*\bfrom\b)|assert)\b(?: table\b)?(?P<rest>.*)", settings.evaluate),
    (rf"cache (?:lazy )?table (?P<name>{NAME}) (?:options ?\([^()]*\) ?)?(?:as )?(?P<query>(?:select|with)\b.+"
     r"|\(.+)", _cache),
    (_NO_BEARING, _nothing),
    (rf"(?:exec\w*(?: immediate\b| (?:\w+\.)*sp_executesql\b|(?= ?\(| {STRING}| format\b))|prepare {PART} from)"
     r"(?P<rest>.+)", _dynamic),
    (rf"(?:call|exec|execute|perform) (?:@\w+ ?= ?)?(?P<name>{NAME})", _call),
    (rf"(?P<name>{NAME}) ?(?:\(.*\))?$", _call),
]  # fmt: skip
