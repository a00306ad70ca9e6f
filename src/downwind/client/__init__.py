"""The one entry point: it joins the rules to the store."""

from downwind.client.api import Client, connect

__all__ = ["Client", "connect"]
