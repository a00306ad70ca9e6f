"""The store and the configuration that every part of the client works with."""

from __future__ import annotations

import getpass
import os
from typing import NamedTuple

from downwind.client.configuration import ConfigSource
from downwind.store.database import Database


class Context(NamedTuple):
    database: Database
    source: ConfigSource


def actor() -> str:
    """Who is acting, for the record."""
    try:
        return os.environ.get("DOWNWIND_ACTOR") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
