"""Reads the tables of a Postgres database as rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from psycopg2.sql import SQL, Composable, Identifier, Literal

from airflow_lab.cluster.database import Database, Row, fetch
from airflow_lab.stores.contents import HASHED, LONGEST_VALUE, Item, Kind, Rows, Scratch, Snapshot, exact_path

# A database's own settings must not change how its values are spelled, or cut a long read short.
SETTINGS = "SET DateStyle = ISO; SET extra_float_digits = 1; SET bytea_output = hex; SET statement_timeout = 0"
DIGEST = SQL("SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0)) FROM ONLY {} t")
SHORTENED = SQL("""
    CASE WHEN octet_length({value}) > {longest} THEN {hashed} || encode(sha256(convert_to({value}, 'UTF8')), 'hex')
    ELSE {value} END
""")
LONGEST_ROW = 64 * LONGEST_VALUE


def read(scratch: Scratch, database: Database, prefix: str = "", *, lasting: bool = False) -> Snapshot:
    """A lasting database stays as it is for the whole drill, so its rows are read only if they are asked for."""
    snapshot = {}
    with database.session() as cursor:
        cursor.execute(SETTINGS)
        for table in fetch(cursor, Path(__file__).with_suffix(".sql").read_text()):
            name = prefix + table["label"]
            if table["definition"]:
                snapshot[name] = scratch.of_records([{"view": table["definition"]}])
                continue
            cursor.execute(DIGEST.format(Identifier(table["schema"], table["name"])))
            digest = repr(([(column["name"], column["is_float"]) for column in table["columns"]], cursor.fetchone()))
            snapshot[name] = Item(
                Kind.TABLE,
                digest,
                scratch.once((name, digest), partial(_copy, scratch, database, table), lasting=lasting),
                frozenset(column["name"] for column in table["columns"] if column["is_numbered"]),
                {column: (prefix + parent, key) for column, parent, key in table["foreign_keys"]},
            )
    return snapshot


def _as_text(column: Row) -> Composable:
    name = Identifier(column["name"])
    if not column["may_be_long"]:
        return name
    return SHORTENED.format(value=SQL("{}::text").format(name), longest=Literal(LONGEST_VALUE), hashed=Literal(HASHED))


def _copy(scratch: Scratch, database: Database, table: Row) -> Rows:
    # The leading 1 keeps a row of one null from being a blank line.
    selected = SQL(", ").join([SQL("1"), *map(_as_text, table["columns"])])
    copy = SQL("COPY (SELECT {} FROM ONLY {}) TO STDOUT (FORMAT csv, ENCODING 'UTF8')")
    transfer = scratch.folder / "table.csv"
    with database.session() as cursor, transfer.open("wb") as file:
        cursor.execute(SETTINGS)
        cursor.copy_expert(copy.format(selected, Identifier(table["schema"], table["name"])), file)
    types = {f"f{number}": "VARCHAR" for number in range(len(table["columns"]) + 1)}
    longest = min(transfer.stat().st_size + 1000, LONGEST_ROW)
    source = f"""read_csv(
        {exact_path(transfer)}, columns = {types}, auto_detect = false, header = false, quote = '"', escape = '"',
        new_line = '\\n', allow_quoted_nulls = false, parallel = false, hive_partitioning = false,
        max_line_size = {longest}, buffer_size = {2 * longest}
    )"""
    cells = {
        column["name"]: f"float_text(f{number}::DOUBLE)" if column["is_float"] else f"f{number}"
        for number, column in enumerate(table["columns"], 1)
    }
    try:
        floats = frozenset(column["name"] for column in table["columns"] if column["is_float"])
        return replace(scratch.keep_query(source, cells), floats=floats)
    finally:
        transfer.unlink()
