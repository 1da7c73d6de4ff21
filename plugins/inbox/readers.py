"""Readers turn a file into a DuckDB relation that has the declared columns, by name.

The path that a reader gets is in a temporary folder, which it may also write to.
"""

import csv
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from inbox.columns import plain

Reader = Callable[[DuckDBPyConnection, Path, Sequence[str]], DuckDBPyRelation]
DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20
LONGEST_HEADER = 100_000


class BadFile(Exception):
    """The file cannot be loaded as it is. The message gives the line and the reason."""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    header_line: int


def find_layout(path: Path, names: Sequence[str]) -> Layout:
    """The declared names show where the header is and what separates values, so nothing is guessed."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [file.readline(LONGEST_HEADER) for _ in range(HEADER_WITHIN_LINES)]
    except UnicodeDecodeError:
        raise BadFile("the file is not UTF-8 text. Save it as CSV UTF-8.") from None
    if not any(map(str.strip, lines)):
        raise BadFile("the file is empty.")
    layouts = [
        Layout(
            delimiter,
            [plain(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))],
            number,
        )
        for number, line in enumerate(lines, 1)
        for delimiter in DELIMITERS
    ]
    best = max(layouts, key=lambda layout: len(set(names) & set(layout.header)))
    if missing := [name for name in names if name not in best.header]:
        raise BadFile(f"line {best.header_line}: the header lacks {', '.join(missing)}. It needs {', '.join(names)}.")
    if twice := [name for name in names if best.header.count(name) > 1]:
        raise BadFile(f"line {best.header_line}: the header has {', '.join(twice)} more than once.")
    return best


def read_csv(db: DuckDBPyConnection, path: Path, names: Sequence[str]) -> DuckDBPyRelation:
    layout = find_layout(path, names)
    # DuckDB wants one kind of line ending, and takes a line of spaces for a row.
    even = path.with_name("even-lines")
    with (
        path.open(encoding="utf-8", errors="surrogateescape") as file,
        even.open("w", encoding="utf-8", errors="surrogateescape") as copy,
    ):
        # The title and the header become blank lines, so that line numbers in errors stay right.
        copy.writelines("\n" for _ in itertools.islice(file, layout.header_line))
        copy.writelines("\n" if line.isspace() else line for line in file)
    rows = db.read_csv(
        str(even),
        auto_detect=False,
        header=False,
        sep=layout.delimiter,
        quotechar='"',
        escapechar='"',
        # Other columns are numbered, so no text from the file ever becomes a name.
        columns={name if name in names else f"#{at}": "VARCHAR" for at, name in enumerate(layout.header)},
    )
    for at in (at for at, name in enumerate(layout.header) if not name and at):
        # As when 12,50 is written without quotes between commas.
        stray = f"error('column {at + 1} has no name in the header, and holds ' || \"#{at}\")"
        rows = rows.filter(f"if(trim(\"#{at}\") <> '', {stray}, true)")
    return rows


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
