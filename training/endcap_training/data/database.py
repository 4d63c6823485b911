"""The one way to open DuckDB."""

from pathlib import Path

import duckdb

Database = duckdb.DuckDBPyConnection


def open_database(scratch: Path | str, **settings: str | int) -> Database:
    """An in-memory database in UTC that spills to `scratch`. It has its built-in extensions, and fetches no other."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={"temp_directory": str(scratch), **offline, **settings})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database
