"""Rewrites of masked SQL that sqlglot cannot parse into SQL that it can, with the same lineage."""

from __future__ import annotations

import re

from downwind.sql.text import NAME, STRING, pattern

_PERCENT = re.compile(r"%(?:%|\([^()\s]*\)[sdbtf]\b|(?<![\w)\"']%)[sdbt]\b)")
_GROUP = r"\((?:[^()]|\([^()]*+\))*+\)"

_REPAIRS = [
    (pattern(source), replacement)
    for source, replacement in (
        # Bind parameters and templates, in any driver's style
        (r"\{\{[^{}]*\}\}|\$\{[^{}]*\}|(?<![\w$])\{\w*\}", "(NULL)"),
        (r"(?<![\w:)\]\"'\[]):\w+|(?<![\w$.])\$\d+|(?<![\w)\"'])\?\d*(?![|&])(?! ?')", "(NULL)"),
        (r"\bvalues ?\(NULL\)\s*(?=\))", "VALUES (NULL) "),
        # Modifiers that change no lineage
        (r"^(insert|update|delete|replace) (?:(?:low_priority|high_priority|delayed|quick|ignore) )+", r"\1 "),
        (r"^update or \w+", "UPDATE"),
        (r"^(?:replace|upsert) (?:into )?", "INSERT OR REPLACE INTO "),
        (r"^ins\b", "INSERT"),
        (r"^insert (?!into\b|overwrite\b|or\b|all\b|first\b|when\b)", "INSERT INTO "),
        (r"\boverriding (?:system|user) value\b", ""),
        (r"\b(merge|insert) with schema evolution\b", r"\1"),
        (rf"\b(update|delete) top ?{_GROUP}(?: percent)?(.*)", r"\1 \2 LIMIT 1"),
        (rf"\b(insert|merge) top ?{_GROUP}(?: percent)?", r"\1"),
        (r"\bwith ?\( ?(?:tablockx?|holdlock|nolock|rowlock|updlock|serializable|readpast)\b[^()]*\)", ""),
        (rf"\boption ?{_GROUP}", ""),
        (rf"\blog errors\b(?: into {NAME})?(?: ?{_GROUP})?(?: reject limit \w+)?", ""),
        (r"\bwhere current of \w+", "WHERE TRUE"),
        (r"\bwith (?:read only|(?:cascaded |local )?check option|no schema binding|ur)\b", ""),
        (r"\bformat (?:csv|tsv|tabseparated|json|parquet|native)\w*\s*$", "VALUES (NULL)"),
        (r"\bformat values\b", "VALUES"),
        (r"\b(?:search (?:depth|breadth) first by|cycle) \w+(?: ?, ?\w+)* set \w+(?: to \S+ default \S+)?(?: using \w+)?", ""),
        (r"\bby target\b", ""),
        (rf"\bindexed by {NAME}|\bnot indexed\b", ""),
        # Other spellings of what sqlglot knows
        (rf"\bdelete from ({NAME}) from\b", r"DELETE \1 FROM"),
        (rf"^delete (?:from )?({NAME}) all$", r"DELETE FROM \1"),
        (rf"(\bset |,) ?({NAME}) ?([-+*/%&|^])= ?", r"\1\2 = \2 \3 "),
        (rf"([(,] ?|=> ?)(?:table|model) (?!\()({NAME})(?= ?[,)])", r"\1(SELECT * FROM \2)"),
        (rf"^table ({NAME})", r"SELECT * FROM \1"),
        (rf"\b(insert (?:into|overwrite)(?: table)? {NAME}) ?({_GROUP}) ?(partition ?{_GROUP})", r"\1 \3 \2"),
        (rf"(\bpartition ?{_GROUP}) ?if not exists\b", r"\1"),
        (rf"(\bdirectory {STRING}) (?:using|row format|stored as)\b.*?(?=\b(?:select|with|from)\b)", r"\1 "),
        (r"(\bwhen matched\b(?:(?!\bwhen\b).)*?|\bend\b[^;]{0,2000}?)\bdelete where\b(.*?)(?=\bwhen not matched\b|$)",
         r"\1 WHEN MATCHED AND \2 THEN DELETE "),
        (rf"\bopenrowset ?\( ?bulk ({STRING})(?:[^()]|{_GROUP})*\)(?: ?with ?{_GROUP})?", r"read_files(\1)"),
        (rf"(?<=[(,]) ?(?:{STRING}|\d+) as ({NAME})(?=[^()]*\) ?(?:using\b|group by\b))", r"\1"),  # PIVOT ... ON
        (r"\bfrom stream (?!\()", "FROM "),
    )
]  # fmt: skip


def with_parameters_blanked(masked: str) -> str:
    """Without the `%` parameters of Python's drivers, which could be misread as a remainder."""
    return _PERCENT.sub(lambda found: "%" if found[0] == "%%" else "(NULL)", masked) if "%" in masked else masked


def repaired(masked: str) -> str:
    for source, replacement in _REPAIRS:
        masked = source.sub(replacement, masked)
    return masked
