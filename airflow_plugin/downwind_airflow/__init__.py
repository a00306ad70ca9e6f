"""Downwind for Airflow. The plugin is active on install; a DAG needs nothing from here."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from downwind_airflow.sensor import DownwindSensor

__all__ = ["DownwindSensor"]


def __getattr__(name: str) -> Any:
    if name != "DownwindSensor":
        raise AttributeError(f"module 'downwind_airflow' has no attribute {name!r}")
    from downwind_airflow.sensor import DownwindSensor

    return DownwindSensor
