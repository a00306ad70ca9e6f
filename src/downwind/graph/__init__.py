"""Paths, cycles and order on a fetched part of the lineage graph."""
