"""Recognise a job that only removes some rows, such as a retention purge."""

from __future__ import annotations

import re
from collections.abc import Iterable

from downwind.model.dataset import Dataset
from downwind.model.flow import RESULT, Flow, WriteMode

_REMOVING_WORDS = frozenset({"delete", "drop", "truncate", "detach"})
_ADDING_WORDS = frozenset({"insert", "update", "add", "attach", "exchange", "replace"})


def only_removes_rows(flow: Flow) -> bool:
    """Return whether a flow takes some rows out of its target and changes no others.

    It goes by the stored SQL, which has no literal or comment that could hold one of these words.
    """
    if flow.mode is not WriteMode.MERGE or flow.opaque:
        return False
    words = re.findall(r"\w+", flow.sql.lower())
    return words[:1] == ["delete"] or (not _REMOVING_WORDS.isdisjoint(words) and _ADDING_WORDS.isdisjoint(words))


def purged_tables(flows: Iterable[Flow]) -> set[Dataset]:
    """Return the tables that a job removes rows from, or an empty set if the job may write in any other way."""
    writing = [flow for flow in flows if flow.target != RESULT or flow.unfollowed]
    return {flow.target for flow in writing} if all(map(only_removes_rows, writing)) else set()
