"""Lineage from outside the orchestrators: folders of SQL, warehouse catalogs and query logs."""
