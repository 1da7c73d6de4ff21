"""Reads the file formats that Python knows better than DuckDB, or that are too small to be worth a query each."""

import bz2
import csv
import gzip
import hashlib
import io
import lzma
import re
import sqlite3
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath

from airflow_lab.cluster.database import quoted
from airflow_lab.stores import json_rows
from airflow_lab.stores.contents import HASHED, Record
from airflow_lab.stores.float_noise import float_text

UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
MOST_COLUMNS = 1000
BETWEEN_TAGS = re.compile(r"\n|(?=<row[ >])")
Table = tuple[list[Record], list[str]]
"""Rows, and the header if there seems to be one."""


def delimiter_of(first_line: str) -> str:
    return max(",;\t|", key=first_line.count)


def header_of(fields: list[str]) -> list[str]:
    """pandas leaves the name of the first column empty."""
    names = fields[1:] if len(fields) > 1 and not fields[0] else fields
    return fields if all(re.match(r"\s*[^\W\d]", name) for name in names) else []


def field_name(number: int) -> str:
    return f"field {number + 1}"


def read(name: str, content: bytes) -> Table:
    """What is not in the format that its name promises is read as lines, and what is not text by its hash."""
    path = PurePosixPath(name.lower())
    if path.suffix in UNPACKERS:
        return read(path.stem, UNPACKERS[path.suffix](content))
    if content.startswith(b"PK\x03\x04"):
        return list(_zipped(content)), []
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        text = content.decode("utf-16")
    elif b"\x00" in content:
        return [{"content": HASHED + hashlib.sha256(content).hexdigest()}], []
    else:
        text = content.decode("utf-8-sig", errors="backslashreplace")
    try:
        rows, header = _structured(path.suffix, text)
    except (ValueError, RecursionError, csv.Error):
        rows, header = [], []
    if rows and len({column for row in rows for column in row}) <= MOST_COLUMNS:
        return rows, header
    if text.strip() == "[]":
        return [], []
    lines = BETWEEN_TAGS.split(text) if path.suffix == ".xml" else text.splitlines()
    return [{"line": line} for line in lines], []


def _structured(suffix: str, text: str) -> Table:
    if suffix in (".csv", ".tsv"):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter_of(text.partition("\n")[0]))
        lines = [fields for fields in reader if fields]
        widest = max(map(len, lines), default=0)
        names = [field_name(number) for number in range(widest)]
        rows: list[Record] = [{name: one or None for name, one in zip(names, line, strict=False)} for line in lines]
        return rows, header_of(lines[0]) if lines else []
    if text.lstrip().startswith(("{", "[")) and text.strip() != "[]":
        return list(json_rows.records(text)), []
    return [], []


def _zipped(content: bytes) -> Iterator[Record]:
    """An archive, such as an Excel file, records when it was made. Its members are what counts."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.namelist():
            yield {"member": member}
            yield from ({"member": member, **row} for row in read(member, archive.read(member))[0])


def sqlite_records(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(path)) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1").fetchall():
            if table == "sqlite_sequence":
                continue
            columns = db.execute("SELECT name, pk FROM pragma_table_info(?)", [table]).fetchall()
            [(definition,)] = db.execute("SELECT sql FROM sqlite_schema WHERE name = ?", [table])
            # As with a sequence in Postgres, a second try gets other numbers.
            counts_up = "autoincrement" in definition.lower()
            names = [name for name, is_key in columns if not (counts_up and is_key)]
            selected = ", ".join(["1", *map(quoted, names)])
            for _, *values in db.execute(f"SELECT {selected} FROM {quoted(table)}"):
                cells = {f"{table}.{name}": _sqlite_text(value) for name, value in zip(names, values, strict=True)}
                yield {"table": table, **cells}


def _sqlite_text(value: object) -> str | None:
    if isinstance(value, float):
        return float_text(value)
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return None if value is None else str(value)
