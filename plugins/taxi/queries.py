"""The SQL files, and the DuckDB that runs most of them."""

import tempfile
from pathlib import Path

import duckdb

MEMORY_LIMIT = "512MB"


def sql(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text()


def connect(database: Path | None = None) -> duckdb.DuckDBPyConnection:
    # Eight tasks may run at once, and each DuckDB would otherwise claim most of the machine.
    return duckdb.connect(
        str(database or ":memory:"),
        config={"memory_limit": MEMORY_LIMIT, "threads": 2, "temp_directory": f"{tempfile.gettempdir()}/duckdb"},
    )
