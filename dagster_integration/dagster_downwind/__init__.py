"""The Dagster integration. It exports nothing yet."""
