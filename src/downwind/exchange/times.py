"""The times in an export, however they are spelt."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser

from downwind.model.moment import parse_instant

_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2\d{2,4}\b")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
_ZONES = {name: hours * 3600 for name, hours in (_HOURS | {"BST": 1, "EET": 2, "EEST": 3, "JST": 9}).items()}


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Whether these dates are 31/01 or 01/31, if any of them shows which. Those with dots put the day first."""
    for text in texts:
        found = _DAY_AND_MONTH.match(text)
        if found and (int(found[1]) > 12 or int(found[3]) > 12 or found[2] == "."):
            return int(found[3]) <= 12
    return None


def is_ambiguous(text: str) -> bool:
    return bool((found := _DAY_AND_MONTH.match(text)) and int(found[1]) != int(found[3]))


def parse_time(text: str, *, day_first: bool) -> datetime | None:
    """An instant in UTC, or None. One with no zone, or with an abbreviation that we do not know, is in UTC."""
    with suppress(ValueError, OverflowError, OSError):
        if _NUMBER.fullmatch(text) and not re.fullmatch(r"(?:19|20)\d{6}(?:\d{6})?", text):
            return _from_number(float(text.replace(",", ".")))
        with suppress(ValueError):
            return parse_instant(text.removesuffix(" UTC"))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            first = day_first and _DAY_AND_MONTH.match(text) is not None
            found = parser.parse(text, dayfirst=first, tzinfos=_ZONES, default=datetime.min)  # noqa: DTZ901
        return parse_instant(found)  # which refuses the year 1, where the text had no date
    return None


def _from_number(number: float) -> datetime:
    """A spreadsheet's count of days, or seconds since 1970 in any of the usual units."""
    if number < 100_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86400))
    while number > 1e11:
        number /= 1000
    return parse_instant(datetime.fromtimestamp(number, UTC))
