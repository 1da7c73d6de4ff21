"""What a store holds, as rows of text in a scratch DuckDB."""

import glob
import hashlib
import itertools
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from airflow_lab.stores.float_noise import without_float_noise

Record = Mapping[str, str | None]
# A longer value is replaced by its hash, which follows HASHED.
LONGEST_VALUE = 1_000_000
HASHED = "content with the SHA-256 "


class Kind(StrEnum):
    TABLE = "table"
    FILE = "file"


@dataclass(frozen=True)
class Rows:
    """Where an item's rows are. Small items share a table, so that a thousand files cost one query."""

    table: str
    """In the scratch database, with the columns part, c0, c1 and so on."""
    part: int
    columns: tuple[str, ...]
    count: int
    header: tuple[str, ...] = ()
    """The first row of a CSV file, if it looks like names. That is a guess, so it is also among the rows."""
    floats: frozenset[str] = frozenset()
    """The columns whose numbers were rounded."""


@dataclass(frozen=True)
class Item:
    """A table or a file. Equal digests mean equal rows, which then need not be read."""

    kind: Kind
    digest: str
    read: Callable[[], Rows]
    numbered: frozenset[str] = frozenset()
    """Columns that a sequence fills, and the foreign keys that lead to them."""
    references: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each foreign key of one column, the item and the column that it refers to."""

    @property
    def rows(self) -> Rows:
        return self.read()


Snapshot = dict[str, Item]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def storable(value: str | None) -> str | None:
    if value is None or (value.isascii() and len(value) <= LONGEST_VALUE):
        return value
    encoded = value.encode(errors="backslashreplace")
    return HASHED + hashlib.sha256(encoded).hexdigest() if len(encoded) > LONGEST_VALUE else encoded.decode()


class Scratch:
    """Holds the rows of every snapshot of one drill. Rows are only ever added."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        # A database in memory that spills to the folder is spared the cost of making its writes durable.
        self._db = duckdb.connect(config={"memory_limit": "1GB", "temp_directory": str(folder / "spilled")})
        self._db.execute(Path(__file__).with_suffix(".sql").read_text())
        self._numbers = itertools.count()
        self._readers: dict[Hashable, Callable[[], Rows]] = {}
        self._waiting = (folder / "waiting.jsonl").open("w+", encoding="utf-8")
        self._waiting_for: str | None = None
        self._width = self._longest = 1

    def close(self) -> None:
        self._db.close()
        self._waiting.close()
        Path(self._waiting.name).unlink(missing_ok=True)

    def of_records(self, records: Iterable[Record]) -> Item:
        listed = [dict(record) for record in records]
        lines = sorted(json.dumps(record, sort_keys=True) for record in listed)
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        return Item(Kind.TABLE, digest, self.once(digest, lambda: self.keep_untyped(listed), lasting=True))

    def once(self, content: Hashable, read: Callable[[], Rows], *, lasting: bool) -> Callable[[], Rows]:
        """Reads each content at most once: now, or when it is asked for if its source will last."""
        if content not in self._readers:
            reader = cache(read)
            if not lasting:
                reader()
            self._readers[content] = reader
        return self._readers[content]

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        self._load_waiting()
        return self._db.execute(sql).fetchall()

    def create(self, query: str) -> str:
        """Keeps a query's result, and gives the name of its table."""
        table = f"t{next(self._numbers)}"
        self.query(f"CREATE TABLE {table} AS {query}")
        return table

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """As `query`, for SQL that reads no kept rows: small items can go on waiting to be loaded together."""
        return self._db.execute(sql).fetchall()

    def keep_query(self, source: str, cells: Mapping[str, str], header: Sequence[str] = ()) -> Rows:
        """`cells` gives each column's name, and the SQL for its text."""
        table = f"t{next(self._numbers)}"
        selected = "".join(f", {cell} AS c{number}" for number, cell in enumerate(cells.values()))
        [(count,)] = self.run(f"CREATE TABLE {table} AS SELECT 0 AS part{selected} FROM {source}")
        return Rows(table, 0, tuple(cells), count, tuple(header))

    def keep_records(self, records: Iterable[Record], header: Sequence[str] = ()) -> Rows:
        listed = list(records)
        columns = list(dict.fromkeys(name for record in listed for name in record))
        self._waiting_for = self._waiting_for or f"t{next(self._numbers)}"
        part = next(self._numbers)
        for record in listed:
            line = json.dumps({"part": part, "cells": [storable(record.get(name)) for name in columns]})
            self._longest = max(self._longest, len(line))
            self._waiting.write(line + "\n")
        self._width = max(self._width, len(columns))
        return Rows(self._waiting_for, part, tuple(columns), len(listed), tuple(header))

    def keep_untyped(self, records: Sequence[Record], header: Sequence[str] = ()) -> Rows:
        """As `keep_records`, for text in which only its spelling tells that a number is a float."""
        rounded = [{key: text and without_float_noise(text) for key, text in row.items()} for row in records]
        floats = frozenset(
            key
            for old, new in zip(records, rounded, strict=True)
            if old != new
            for key, text in old.items()
            if text and text != new[key] and not text.endswith(".0")
        )
        return replace(self.keep_records(rounded, header), floats=floats)

    def _load_waiting(self) -> None:
        if self._waiting_for is None:
            return
        self._waiting.flush()
        cells = ", ".join(f"cells[{number + 1}] AS c{number}" for number in range(self._width))
        self.run(f"""
            CREATE TABLE {self._waiting_for} AS SELECT part, {cells} FROM read_json(
                {exact_path(Path(self._waiting.name))}, format = 'newline_delimited', hive_partitioning = false,
                columns = {{part: 'INTEGER', cells: 'VARCHAR[]'}}, maximum_object_size = {self._longest + 2**20}
            )
        """)
        self._waiting.seek(0)
        self._waiting.truncate()
        self._waiting_for, self._width, self._longest = None, 1, 1


def exact_path(path: Path) -> str:
    """DuckDB's readers take a path as a pattern."""
    return literal(glob.escape(str(path)))
