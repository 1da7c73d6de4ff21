"""Reads CSV as people save it: finds the header and the delimiter, and gives every value as text.

`airflow-lab seed` loads this file on its own, so it must import nothing else from plugins/.
"""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import duckdb

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20
LONGEST_HEADER = 100_000


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    header_line: int


def find_layout(file: TextIO, names: Collection[str], spell: Callable[[str], str]) -> Layout | None:
    """The expected names show where the header is and what separates values, so nothing is guessed.

    `spell` turns a heading into the form that `names` are in. A file with no text has no layout.
    """
    lines = [file.readline(LONGEST_HEADER) for _ in range(HEADER_WITHIN_LINES)]
    layouts = [
        Layout(
            delimiter,
            [spell(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))],
            number,
        )
        for number, line in enumerate(lines, 1)
        if line.strip()
        for delimiter in DELIMITERS
    ]
    return max(layouts, key=lambda layout: len(set(names) & set(layout.header)), default=None)


def read_rows(
    db: duckdb.DuckDBPyConnection, file: TextIO, layout: Layout, names: Sequence[str], scratch: Path
) -> duckdb.DuckDBPyRelation:
    """The columns in `names`, read from a copy at `scratch`. A row may end in surplus cells, if they are empty."""
    # DuckDB wants one kind of line ending, and takes a line of spaces for a row.
    with scratch.open("w", encoding="utf-8", errors="surrogateescape") as copy:
        # The title and the header become blank lines, so that line numbers in errors stay right.
        copy.writelines("\n" for _ in itertools.islice(file, layout.header_line))
        copy.writelines("\n" if line.isspace() else line for line in file)
    # Other columns, and the second of two with one name, are known by their number.
    kept = {layout.header.index(name): name for name in names}
    rows = db.read_csv(
        str(scratch),
        auto_detect=False,
        header=False,
        sep=layout.delimiter,
        quotechar='"',
        escapechar='"',
        columns={kept.get(at, f"#{at}"): "VARCHAR" for at in range(len(layout.header))},
    )
    for at in (at for at, name in enumerate(layout.header) if not name and at):
        # As when 12,50 is written without quotes between commas.
        stray = f"error('column {at + 1} has no name in the header, and holds ' || \"#{at}\")"
        rows = rows.filter(f"if(trim(\"#{at}\") <> '', {stray}, true)")
    return rows


def with_decimal_point(text: str) -> str:
    """DuckDB SQL that turns 12,50 into 12.50. 1,234 could mean two things, and stays as it is."""
    return rf"if(contains({text}, ','), regexp_replace({text}, '^([-+]?\d+),(\d\d?)$', '\1.\2'), {text})"


def explain(error: duckdb.Error) -> str:
    """DuckDB's error in one line, without its advice on options that the user cannot set."""
    head = str(error).split("Possible fix")[0].split("Possible Solution")[0].split("\n\n")[0]
    lines = [line for line in head.splitlines() if line.strip()]
    if not (found := re.search(r"CSV Error on Line: (\d+)", lines[0])):
        return lines[0][:300]
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", str(error)):
        amount = "more" if int(counts[2]) > int(counts[1]) else "fewer"
        return f"line {found[1]}: the row has {amount} values than the header's {counts[1]}."
    return f"line {found[1]}: {lines[-1][:200]}"
