"""Readers turn a file into a DuckDB relation that has the declared columns, by name.

The path that a reader gets is in a temporary folder, which it may also write to.
"""

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from inbox import csv_text
from inbox.columns import plain

Reader = Callable[[DuckDBPyConnection, Path, Sequence[str]], DuckDBPyRelation]
NOT_UTF8 = 'the file is not UTF-8 text. Save it as CSV UTF-8, or set the spec\'s encoding, such as encoding="cp1252".'


class BadFile(Exception):
    """The file cannot be loaded as it is. The message gives the line and the reason."""


def find_layout(path: Path, names: Sequence[str]) -> csv_text.Layout:
    try:
        with path.open(encoding="utf-8-sig") as file:
            best = csv_text.find_layout(file, names, plain)
    except UnicodeDecodeError:
        raise BadFile(NOT_UTF8) from None
    if not best:
        raise BadFile("the file is empty.")
    if missing := [name for name in names if name not in best.header]:
        raise BadFile(f"line {best.header_line}: the header lacks {', '.join(missing)}. It needs {', '.join(names)}.")
    if twice := [name for name in names if best.header.count(name) > 1]:
        raise BadFile(f"line {best.header_line}: the header has {', '.join(twice)} more than once.")
    return best


def read_csv(db: DuckDBPyConnection, path: Path, names: Sequence[str]) -> DuckDBPyRelation:
    layout = find_layout(path, names)
    # Bytes that are not UTF-8 are passed on, because DuckDB can tell their line.
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        return csv_text.read_rows(db, file, layout, names, path.with_name("even-lines"))


def csv_lines(path: Path, names: Sequence[str]) -> Iterator[int]:
    """The line on which each row that has a value starts. Blank lines and quoted line breaks shift them."""
    layout = find_layout(path, names)
    declared = [at for at, name in enumerate(layout.header) if name in names]
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(itertools.islice(file, layout.header_line, None), delimiter=layout.delimiter)
        start = 1
        csv.field_size_limit(2**31 - 1)
        for row in rows:
            if any(at < len(row) and row[at].strip(" ") for at in declared):
                yield layout.header_line + start
            start = rows.line_num + 1


def read_parquet(db: DuckDBPyConnection, path: Path, names: Sequence[str]) -> DuckDBPyRelation:
    return db.read_parquet(str(path))


def read_json(db: DuckDBPyConnection, path: Path, names: Sequence[str]) -> DuckDBPyRelation:
    """An array of objects, or one object a line. Values are read as text, so that no date is guessed."""
    return db.read_json(str(path), columns=dict.fromkeys(names, "VARCHAR"))
