"""Reads a data file as rows, so that it is compared by content and not by bytes."""

import csv
import gzip
import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from airflow_lab.cluster.database import quoted

Record = Mapping[str, str | None]
MOST_FIELDS = 100
FIELD_SEPARATORS = re.compile(r"[\s,;|]+")


def text_of(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def json_records(value: Any, path: str = "") -> Iterator[Record]:
    """An object is a row, with its nested objects flattened. Each element of a list is a row of its own."""
    if isinstance(value, list):
        for element in value:
            yield from json_records(element, f"{path}[]" if path else "")
        return
    record: dict[str, str | None] = {}
    pending = [(path, value)]
    for name, part in pending:
        if isinstance(part, dict):
            pending += [(f"{name}.{key}" if name else key, inner) for key, inner in part.items()]
        elif isinstance(part, list):
            yield from json_records(part, name)
        else:
            record[name or "value"] = text_of(part)
    if record:
        yield record


def numbered(fields: list[str]) -> Record:
    fields[MOST_FIELDS:] = [" ".join(fields[MOST_FIELDS:])] if len(fields) > MOST_FIELDS else []
    return {f"field {number}": field for number, field in enumerate(fields, 1)}


def records(path: Path) -> Iterator[Record]:
    """Raises ValueError for a file that is not what its name says, or not text."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with path.open("rb") as file:
        is_sqlite = file.read(15) == b"SQLite format 3"
    if is_sqlite:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
                rows = db.execute(f"SELECT * FROM {quoted(table)}")
                names = [f"{table}.{column[0]}" for column in rows.description]
                yield from (dict(zip(names, map(repr, row), strict=True)) for row in rows)
        return
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        if suffix in (".csv", ".tsv"):
            first = file.readline()
            file.seek(0)
            yield from map(numbered, filter(None, csv.reader(file, delimiter=max(",;\t|", key=first.count))))
        elif suffix in (".json", ".jsonl", ".ndjson"):
            # One document or many, on one line or several.
            text, position, decoder = file.read(), 0, json.JSONDecoder()
            while found := re.compile(r"\S").search(text, position):
                value, position = decoder.raw_decode(text, found.start())
                yield from json_records(value)
        else:
            yield from (numbered(FIELD_SEPARATORS.split(line.strip())) for line in file)
