"""A script as a list of plain statements, with its blocks, branches, loops and routine headers taken off."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from downwind.sql.batches import separate
from downwind.sql.dialects import TSQL
from downwind.sql.text import NAME, PART, STRING, Script, flatten, pattern


class Step(NamedTuple):
    """A statement. A condition reads `CONDITION <expression>`, and a routine's header `ROUTINE <header>`."""

    text: str
    certain: bool  # it runs whenever the script does
    in_block: bool
    position: int  # a loop's steps come twice, so that what one pass leaves reaches the next


_ROUTINE = r"(?:create|alter|replace)\b[^()]{0,120}?\b(?:proc|procedure|function|trigger|macro|task|pipe|package)\b"
_CONTROL = pattern(
    r"(?:begin|end|if|els\w*|when|case|exception|loop|while|for|foreach|forall|repeat|until|declare)\b"
    rf"|<<|\w+ ?:(?![:=])|{_ROUTINE}"
)
_NOT_A_ROUTINE = pattern(r"\b(?:table(?! function)|view|index|schema|sequence|type|stream)\b")
_CLIENT_LINES = re.compile(r"^[ \t]*(?:go(?:[ \t]+\d+)?[ \t]*\r?$|\\(?!copy\b)[a-z].*)", re.IGNORECASE | re.MULTILINE)
_CLIENT_COPY = re.compile(r"^[ \t]*\\(copy\b.*)", re.MULTILINE)
_HAS_GO = re.compile(r"\n[ \t]*[Gg][Oo]\b")
_LOOKS_LIKE_TSQL = pattern(r"\bdeclare @|\bset nocount\b|\bobject_id ?\(|\binto #")
_STATEMENT_WORDS = pattern(r"(?:select|with|insert|update|delete|merge|create|drop|alter|truncate|set|call|exec\w*)\b")
_KEYWORD = pattern(r"\b(?:case|end|then|when|do|loop)\b")
_PREFIXES = {
    "label": pattern(r"(?:<< ?\w+ ?>>|\w+ ?:(?![:=])) ?"),
    "transaction": pattern(
        r"(?:begin|end) (?:tran|transaction|work|isolation|immediate|deferred|exclusive|read|name)\b"
    ),
    "catch": pattern(r"begin catch\b ?"),
    "begin": pattern(r"begin\b(?: (?:not )?atomic\b| try\b)? ?"),
    "end": pattern(r"end\b.*"),
    "until": pattern(r"until\b(.*)\bend repeat\b.*"),
    "branch": pattern(r"(if|case|else ?if|elsif|when)\b ?"),
    "else": pattern(r"else\b ?"),
    "exception": pattern(r"exception\b ?"),
    "loop": pattern(r"(?:loop|repeat)\b ?"),
    "while": pattern(r"while\b ?"),
    "for": pattern(rf"for(?:each)? ({PART})(?: ?, ?{PART})* (?:in|as)\b ?(?:reverse |array |{PART} cursor for )?"),
    "forall": pattern(r"forall .*?(?=\b(?:insert|update|delete|merge)\b)"),
    "declare": pattern(r"declare\b ?(?!@)"),
    "routine": pattern(_ROUTINE),
}
_BODY = pattern(
    rf"(?<!execute\s)\b(?:as|is)\b ?(?!caller\b|owner\b|self\b)|(?=\bbegin\b|\breturn (?:\(|select\b)"
    r"|(?<=row\s)(?:insert|update|delete|set|call)\b)"
    rf"|(?<=\))\s*(?={_STATEMENT_WORDS.pattern})(?!set\b|with\b|exec)"
)
_HANDLER = pattern(r"(?:continue|exit) handler for .*?(?=\b(?:begin|set|insert|update|rollback|select)\b|$)")
_LANGUAGE = pattern(r"\blanguage (?!sql\b|plpgsql\b)\w+")
_BODY_STRING = pattern(rf"({STRING})")
_CURSOR = pattern(rf"{NAME} (?:\w+ ){{0,3}}cursor\b")


def steps_of(script: Script) -> list[Step]:
    masked = script.masked
    if "\\" in masked or (script.dialect in (*TSQL, None) and _HAS_GO.search(masked)):
        masked = _CLIENT_LINES.sub(";GO;", _CLIENT_COPY.sub(r"\1;", masked))
    masked = " ".join(masked.split())  # indentation is much of most SQL, and every later pass would pay for it
    tsql = script.dialect in TSQL or (script.dialect is None and bool(_LOOKS_LIKE_TSQL.search(masked)))
    splitter = _Splitter(tsql)
    for chunk in masked.split(";"):
        for piece in separate(chunk) if tsql else [chunk]:
            splitter.take(piece.strip().removeprefix("/").lstrip())
    return splitter.steps


class _Splitter:
    def __init__(self, tsql: bool) -> None:
        self.steps: list[Step] = []
        self._tsql = tsql
        self._blocks: list[bool] = []  # for each open block, whether it surely runs
        self._loop: tuple[int, int] | None = None  # the outermost loop's depth and first step
        self._pending = ""  # a T-SQL IF or WHILE, or a routine, that waits for its body
        self._declaring = False
        self._in_procedure = False  # a T-SQL procedure runs to the end of its batch

    def take(self, text: str) -> None:
        if text.lower() == "go":
            self._in_procedure = False
        elif text and (self._declaring or _CONTROL.match(text)):
            self._peel(text)
        elif text:
            self._emit(text)
            self._pending = ""

    def _emit(self, text: str, *, certain: bool = True) -> None:
        certain = certain and all(self._blocks) and not (self._pending or self._in_procedure)
        self.steps.append(Step(text, certain, bool(self._blocks or self._declaring), len(self.steps)))

    def _open(self, *, certain: bool, loop: bool = False) -> None:
        if (loop or self._pending == "while") and self._loop is None:
            self._loop = len(self._blocks), len(self.steps)
        self._blocks.append(certain and not self._pending)
        self._pending, self._declaring = "", False

    def _close(self) -> None:
        del self._blocks[-1:]
        if self._loop and self._loop[0] >= len(self._blocks):
            self.steps += self.steps[self._loop[1] :]
            self._loop = None

    def _peel(self, text: str) -> None:
        flat, at = flatten(text), 0
        while at < len(text):
            kind, found = next(((k, m) for k, p in _PREFIXES.items() if (m := p.match(flat, at))), ("", None))
            after = self._prefix(kind, found, text, flat) if found else None
            if after is None:
                rest = text[at:]
                declares = self._declaring and not _STATEMENT_WORDS.match(rest)
                self._emit(f"DECLARE {rest}" if declares else rest)
                if not declares:
                    self._pending, self._declaring = "", False
                return
            at = after + len(text[after : after + 1000]) - len(text[after : after + 1000].lstrip())

    def _prefix(self, kind: str, found: re.Match[str], text: str, flat: str) -> int | None:
        """Acts on a prefix, and says where what follows it starts. None if it is no prefix after all."""
        end = found.end()
        match kind:
            case "transaction":
                return None
            case "begin" if found.start() == 0 and end == len(text) and not self._tsql:
                return None
            case "begin" | "catch":
                self._open(certain=kind == "begin")
            case "end" | "until":
                if kind == "until":
                    self._emit(f"CONDITION {text[found.start(1) : found.end(1)]}", certain=False)
                self._close()
            case "branch" | "while" if self._tsql:
                self._emit(f"CONDITION {text[end:]}", certain=False)
                self._pending = kind
                return len(text)
            case "branch" | "while" | "for":
                return self._header(kind, found, text, flat)
            case "else" if self._tsql:
                self._pending = kind
            case "exception":
                self._blocks[-1:] = [False]
            case "loop":
                self._open(certain=False, loop=True)
            case "declare":
                if handler := _HANDLER.match(flat, end):
                    self._pending = "handler" if handler.end() < len(text) else ""
                    return handler.end()
                if _CURSOR.match(flat, end) and not self._blocks:
                    return None
                self._declaring = True
            case "routine":
                return None if _NOT_A_ROUTINE.search(found[0]) else self._routine(found, text, flat)
        return end

    def _header(self, kind: str, found: re.Match[str], text: str, flat: str) -> int | None:
        word = found[1].lower() if kind == "branch" else kind
        ends = {"case": ("when",), "while": ("do", "loop"), "for": ("do", "loop")}.get(word, ("then",))
        stop = next(_outside_case(flat, found.end(), ends), None)
        if stop is None:
            return None
        if word in ("if", "case", "while", "for"):
            self._open(certain=False, loop=kind != "branch")
        subject = text[found.end() : stop.start()].strip()
        if kind == "for":
            self._emit(f"EACH {text[found.start(1) : found.end(1)]} := {subject}")
            subject = text[found.start(1) : found.end(1)]
        if subject:
            self._emit(f"CONDITION {subject}", certain=False)
        return stop.start() if word == "case" else stop.end()

    def _routine(self, found: re.Match[str], text: str, flat: str) -> int:
        body = _BODY.search(flat, found.end())
        header = text[found.end() : body.start() if body else len(text)]
        self._emit(f"ROUTINE {header}")
        if body is None or _LANGUAGE.search(flat):
            return len(text)
        self._pending, self._in_procedure = "routine", self._tsql
        if string := _BODY_STRING.match(text, body.end()):
            self._emit(f"DO {string[1]}")
            self._pending = ""
            return len(text)
        rest = text[body.end() :].strip()
        if rest and not (
            _CONTROL.match(rest) or _STATEMENT_WORDS.match(rest) or pattern(r"copy\b|return\b").match(rest)
        ):
            if rest[0] == "(" or not pattern(r"\bprocedure\b|\breturn\b").search(flat, 0, body.start()):
                self._emit(f"RETURN {rest}")
                self._pending = ""
                return len(text)
            self._declaring = True
        return body.end()


def _outside_case(flat: str, start: int, words: tuple[str, ...]) -> Iterator[re.Match[str]]:
    depth = 0
    for found in _KEYWORD.finditer(flat, start):
        word = found[0].lower()
        depth += (word == "case") - (word == "end")
        if not depth and word in words:
            yield found
