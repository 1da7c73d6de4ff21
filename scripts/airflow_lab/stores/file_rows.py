"""Reads the files of a folder as rows, so that they are compared by content and not by bytes."""

import csv
import gzip
import hashlib
import lzma
import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from airflow_lab.cluster.database import quoted
from airflow_lab.stores import file_formats
from airflow_lab.stores.contents import HASHED, Item, Kind, Rows, Scratch, Snapshot, exact_path, literal

# From this size on, DuckDB reads a CSV file sooner than Python does.
LARGE_CSV = 1_000_000
# What a file that is cut short, or is not what its name says, can raise.
UNREADABLE = (
    *(ValueError, EOFError, OSError, RuntimeError, csv.Error, sqlite3.Error),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, duckdb.Error),
)
# Where SQLite and DuckDB keep commits that are not in the main file yet.
LOG_ENDINGS = ("-wal", ".wal", "-journal")


def read(
    scratch: Scratch, folder: Path, prefix: str, skip: Callable[[str], bool], *, lasting: bool = False
) -> Snapshot:
    """`skip` is given each path relative to the folder, which may also be a single file.

    A lasting folder stays as it is for the whole drill, so its files are read only if they are asked for.
    """
    snapshot = {}
    for path in [folder] if folder.is_file() else sorted(folder.rglob("*")):
        relative = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
        name = prefix if path == folder else f"{prefix}/{relative}"
        if skip(relative):
            continue
        if path.is_symlink():
            link = scratch.of_records([{"link": str(path.readlink())}])
            snapshot[name] = replace(link, kind=Kind.FILE)
        elif path.is_file() and not _belongs_to_database(path):
            digest = "".join(map(_digest, [path, *_logs_of(path)]))
            rows = scratch.once((*path.suffixes[-2:], digest), partial(_rows, scratch, path, digest), lasting=lasting)
            snapshot[name] = Item(Kind.FILE, digest, rows)
    return snapshot


def _digest(path: Path) -> str:
    info = path.stat()
    return _hash(path, info.st_ino, info.st_size, info.st_ctime_ns)


@cache
def _hash(path: Path, *_unchanged_while: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(15)


def _is_database(path: Path) -> bool:
    start = _first_bytes(path)
    return start == b"SQLite format 3" or start[8:12] == b"DUCK"


def _logs_of(path: Path) -> list[Path]:
    logs = [Path(f"{path}{ending}") for ending in LOG_ENDINGS if os.path.isfile(f"{path}{ending}")]
    return logs if logs and _is_database(path) else []


def _belongs_to_database(path: Path) -> bool:
    owners = [str(path).removesuffix(ending) for ending in (*LOG_ENDINGS, "-shm") if path.name.endswith(ending)]
    return any(os.path.isfile(owner) and _is_database(Path(owner)) for owner in owners)


@contextmanager
def _copy_of_database(scratch: Scratch, path: Path) -> Iterator[Path]:
    """Opening a database after a crash repairs it, which must not happen to the DAG's own file."""
    with TemporaryDirectory(dir=scratch.folder) as folder:
        for file in [path, *_logs_of(path)]:
            shutil.copyfile(file, Path(folder, "copy" + file.name.removeprefix(path.name)))
        yield Path(folder, "copy")


def _rows(scratch: Scratch, path: Path, digest: str) -> Rows:
    start = _first_bytes(path)
    try:
        if start.startswith(b"PAR1"):
            return _typed(scratch, f"read_parquet({exact_path(path)}, hive_partitioning = false)")
        if _is_database(path):
            with _copy_of_database(scratch, path) as copy:
                if start.startswith(b"SQLite"):
                    return scratch.keep_records(file_formats.sqlite_records(copy))
                return _duckdb(scratch, copy)
        if path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")) and path.stat().st_size > LARGE_CSV:
            # Python's reader forgives more, such as rows of different lengths.
            with suppress(*UNREADABLE):
                return _large_csv(scratch, path)
        return scratch.keep_untyped(*file_formats.read(path.name, path.read_bytes()))
    except UNREADABLE:
        return scratch.keep_records([{"content": HASHED + digest}])


def _typed(scratch: Scratch, source: str) -> Rows:
    types = {name: type_ for name, type_, *_ in scratch.run(f"DESCRIBE FROM {source}")}
    floats = frozenset(name for name, type_ in types.items() if type_ == "DOUBLE")
    cells = {name: f"float_text({quoted(name)})" if name in floats else f"{quoted(name)}::VARCHAR" for name in types}
    return replace(scratch.keep_query(source, cells), floats=floats)


def _large_csv(scratch: Scratch, path: Path) -> Rows:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        line = file.readline()
    delimiter = file_formats.delimiter_of(line)
    [fields] = csv.reader([line], delimiter=delimiter)
    types = {f"f{number}": "VARCHAR" for number in range(len(fields))}
    source = f"""read_csv(
        {exact_path(path)}, columns = {types}, delim = {literal(delimiter)}, quote = '"', escape = '"',
        auto_detect = false, header = false, hive_partitioning = false
    )"""
    cells = {file_formats.field_name(number): f"untyped_text({name})" for number, name in enumerate(types)}
    tests = ", ".join(f"bool_or(untyped_text({name}) <> {name} AND NOT suffix({name}, '.0'))" for name in types)
    [are_floats] = scratch.run(f"SELECT {tests} FROM {source}")
    rows = scratch.keep_query(source, cells, file_formats.header_of(fields))
    return replace(rows, floats=frozenset(compress(cells, are_floats)))


def _duckdb(scratch: Scratch, path: Path) -> Rows:
    scratch.run(f"ATTACH {literal(str(path))} AS file (TYPE duckdb)")
    try:
        parts = ['SELECT NULL::VARCHAR AS "table" WHERE false']
        tables = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'file' ORDER BY ALL"
        for schema, table in scratch.run(tables):
            source, label = f"file.{quoted(schema)}.{quoted(table)}", f"{schema}.{table}".removeprefix("main.")
            cells = [f'{literal(label)} AS "table"']
            for name, _, _, _, default, _ in scratch.run(f"DESCRIBE {source}"):
                # As with a sequence in Postgres, a second try gets other numbers.
                if not (default or "").startswith("nextval("):
                    cells.append(f"{quoted(name)} AS {quoted(f'{label}.{name}')}")
            parts.append(f"SELECT {', '.join(cells)} FROM {source}")
        return _typed(scratch, f"({' UNION ALL BY NAME '.join(parts)})")
    finally:
        scratch.run("DETACH file")
