"""Records the state of the warehouse and of data/, as tables of text in a scratch DuckDB."""

import csv
import glob
import hashlib
import itertools
import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import duckdb
from psycopg2.sql import SQL, Identifier

from airflow_lab.cluster.database import Database, Row, fetch, quoted
from airflow_lab.drills import file_rows

LABS_OWN = re.compile(r"alerts\.jsonl|\.locks/.*|(.*/)?(__pycache__/.*|[^/]*\.(lock|tmp))")
MOST_JSON_FIELDS = 2000
# The last digits of a floating-point sum depend on the order in which its terms were added.
EVENED = r"""
    CREATE MACRO evened(value) AS CASE
        WHEN length(value) > 15 AND regexp_full_match(value, '-?\d+\.\d{7,}') THEN printf('%.12g', value::DOUBLE)
        WHEN suffix(value, '.0') AND regexp_full_match(value, '-?\d+\.0') THEN value[:-3]
        ELSE value
    END
"""
RELATIONS = """
    SELECT r.schema, r.name, r.kind, CASE r.kind WHEN 'v' THEN pg_get_viewdef(r.oid) END AS definition,
        array(
            SELECT attname::text FROM pg_attribute
            WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
        ) AS columns,
        array(
            SELECT attname::text FROM numbered JOIN pg_attribute USING (attrelid, attnum) WHERE attrelid = r.oid
        ) AS numbered
    FROM lab_drill.relations r WHERE r.kind IN ('r', 'm', 'v') AND r.populated
"""
# Columns that a sequence fills, and the foreign keys that lead to them.
NUMBERED = """
    WITH RECURSIVE numbered AS (
        SELECT attrelid, attnum FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%'
        UNION
        SELECT conrelid, conkey[array_position(confkey, attnum)]
        FROM numbered JOIN pg_constraint ON confrelid = attrelid AND attnum = ANY(confkey)
    )
"""


@dataclass(frozen=True)
class Rows:
    table: str
    """In the scratch database, with the columns c0, c1 and so on."""
    columns: list[str]


@dataclass(frozen=True)
class Item:
    """A table or a file. Its rows are read only if they are needed."""

    digest: str
    read: Callable[[], Rows]
    numbered: frozenset[str] = frozenset()

    @cached_property
    def rows(self) -> Rows:
        return self.read()


Snapshot = dict[str, Item]


class Recorder:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.db = duckdb.connect(str(folder / "snapshots.duckdb"), config={"memory_limit": "1GB"})
        self.db.execute(f"SET enable_progress_bar = false; SET TimeZone = 'UTC'; {EVENED}")
        self._transfer = folder / "transfer"
        self._numbers = itertools.count()
        self._seen: dict[tuple[str, str], Item] = {}
        self._lasting: set[int] = set()

    def record(self, warehouse: Database, data: Path, *, lasting: bool = False) -> Snapshot:
        """A lasting state stays as it is for the whole drill, so its rows need not be read now."""
        found = itertools.chain(self._tables(warehouse), self.files(data))
        snapshot = {name: self._seen.setdefault((name, item.digest), item) for name, item in found}
        if lasting:
            self._lasting = {id(item) for item in snapshot.values()}
        for item in snapshot.values():
            if id(item) not in self._lasting:
                _ = item.rows
        return snapshot

    def _tables(self, warehouse: Database) -> Iterator[tuple[str, Item]]:
        with warehouse.session() as cursor:
            for relation in fetch(cursor, NUMBERED + RELATIONS):
                name = f"{relation['schema']}.{relation['name']}".removeprefix("public.")
                if definition := relation["definition"]:
                    yield name, Item(definition, partial(self._store, [{"view": definition}]))
                    continue
                digest = SQL("SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0)) FROM ONLY {} t")
                cursor.execute(digest.format(Identifier(relation["schema"], relation["name"])))
                read = partial(self._read_table, warehouse, relation)
                yield name, Item(repr((relation["columns"], cursor.fetchone())), read, frozenset(relation["numbered"]))

    def files(self, data: Path) -> Iterator[tuple[str, Item]]:
        for path in sorted(data.rglob("*")):
            name = path.relative_to(data).as_posix()
            if LABS_OWN.fullmatch(name):
                continue
            if path.is_symlink():
                target = str(path.readlink())
                yield f"data/{name}", Item(target, partial(self._store, [{"link": target}]))
            elif path.is_file():
                info = path.stat()
                digest = hash_file(path, info.st_ino, info.st_size, info.st_ctime_ns)
                yield f"data/{name}", Item(digest, partial(self._read_file, path, digest))

    def _keep(self, query: str, columns: list[str], parameters: list[object] | None = None) -> Rows:
        table = f"t{next(self._numbers)}"
        names = [f"c{number}" for number in range(len(columns))]
        texts = ", ".join(f"evened({name}::VARCHAR) AS {name}" for name in names)
        self.db.execute(f"CREATE TABLE {table} AS SELECT {texts} FROM ({query}) AS t ({', '.join(names)})", parameters)
        return Rows(table, columns)

    def _read_table(self, warehouse: Database, relation: Row) -> Rows:
        columns = relation["columns"]
        # The leading 1 keeps a row of one null from being a blank line.
        copy = SQL("COPY (SELECT 1, * FROM ONLY {}) TO STDOUT (FORMAT csv)")
        with warehouse.session() as cursor, self._transfer.open("wb") as file:
            cursor.copy_expert(copy.format(Identifier(relation["schema"], relation["name"])), file)
        types = {f"c{number}": "VARCHAR" for number in range(-1, len(columns))}
        query = f"""FROM read_csv(?, columns = {types}, auto_detect = false, header = false, quote = '"', escape = '"',
                    new_line = '\\n', allow_quoted_nulls = false, max_line_size = 50000000, parallel = false)"""
        return self._keep(
            f'SELECT * EXCLUDE ("c-1") {query}' if columns else query, columns or ["row"], [str(self._transfer)]
        )

    def _read_file(self, path: Path, digest: str) -> Rows:
        with path.open("rb") as file:
            magic = file.read(12)
        try:
            if magic.startswith(b"PAR1"):
                query, pattern = "FROM read_parquet(?, hive_partitioning = false)", glob.escape(str(path))
                return self._keep(query, self.db.sql(query, params=[pattern]).columns, [pattern])
            if magic.endswith(b"DUCK"):
                return self._read_duckdb(path)
            return self._store(file_rows.records(path))
        except (ValueError, EOFError, OSError, RecursionError, csv.Error, sqlite3.Error, duckdb.Error):
            return self._store([{"sha256": digest}])

    def _read_duckdb(self, path: Path) -> Rows:
        self.db.execute("ATTACH '" + str(path).replace("'", "''") + "' AS file (READ_ONLY)")
        try:
            tables = self.db.execute(
                "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'file' ORDER BY ALL"
            )
            parts = []
            for schema, table in tables.fetchall():
                source = f"file.{quoted(schema)}.{quoted(table)}"
                columns = self.db.sql(f"FROM {source}").columns
                named = ", ".join(f"{quoted(one)} AS {quoted(f'{table}.{one}')}" for one in columns)
                parts.append(f"SELECT {named} FROM {source}")
            query = " UNION ALL BY NAME ".join(parts) or "SELECT 1 AS tables WHERE false"
            return self._keep(query, self.db.sql(query).columns)
        finally:
            self.db.execute("DETACH file")

    def _store(self, records: Iterator[file_rows.Record] | list[file_rows.Record]) -> Rows:
        columns: dict[str, str] = {}
        with self._transfer.open("w") as file:
            for record in records:
                row = {columns.setdefault(name, f"c{len(columns)}"): value for name, value in record.items()}
                if len(columns) > MOST_JSON_FIELDS:
                    raise ValueError("too many fields to be a table")
                file.write(json.dumps(row) + "\n")
        if not columns:
            return self._keep("SELECT '' WHERE false", ["field 1"])
        types = dict.fromkeys(columns.values(), "VARCHAR")
        query = f"FROM read_json(?, columns = {types}, format = 'newline_delimited')"
        return self._keep(query, list(columns), [str(self._transfer)])


@cache
def hash_file(path: Path, *_unchanged_while: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
