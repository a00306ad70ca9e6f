"""The store: SQLAlchemy Core on SQLite and PostgreSQL. Its functions take a connection from `Database`."""
