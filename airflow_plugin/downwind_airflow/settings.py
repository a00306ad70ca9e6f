"""The `[downwind]` section of Airflow's configuration."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from airflow.sdk import conf

from downwind_airflow.provider import OPTIONS

if TYPE_CHECKING:
    from downwind.client.hosting import Host

_LOCAL_EXECUTORS = ("LocalExecutor", "SequentialExecutor", "DebugExecutor")
_PAUSE_AFTER_FAILURE = 30


def option(name: str) -> str:
    return str(conf.get("downwind", name, fallback=None) or OPTIONS[name][1]).strip()


def enabled() -> bool:
    return option("enabled").lower() not in ("false", "f", "0", "no", "off")


def named_store() -> str:
    return os.environ.get("DOWNWIND_STORE") or option("store")


def open_host(*, in_task: bool) -> Host:
    from downwind.client.configuration import ConfigSource
    from downwind.client.hosting import Host
    from downwind.store.database import store_url

    path = os.environ.get("DOWNWIND_CONFIG") or option("config") or None
    source = ConfigSource(path, folder=conf.get("core", "dags_folder", fallback=None), forgiving=True)
    patience = {"timeout": float(option("store_timeout")), "pause": _PAUSE_AFTER_FAILURE} if in_task else {}
    return Host(option("host_name"), store_url(named_store()), source, **patience)


def unshared_store() -> str:
    """Why the gate cannot work, where tasks run on other machines and each would have a store of its own."""
    executors = [name.strip() for name in str(conf.get("core", "executor", fallback="")).split(",")]
    remote = [name for name in executors if name and not name.endswith(_LOCAL_EXECUTORS)]
    if named_store() or not remote:
        return ""
    return (
        f"{remote[0]} runs tasks on other machines, and the default store is a file on each of them. "
        "Set DOWNWIND_STORE, or [downwind] store, to a PostgreSQL database that they all reach."
    )
