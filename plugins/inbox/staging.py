"""Turns a dropped file into plain CSV that COPY can take, or says where and why it cannot."""

import hashlib
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from inbox import readers
from inbox.columns import Column, quoted
from inbox.readers import BadFile, Reader

MEMORY_LIMIT = "512MB"
UNCLEAR = "a value has no clear reading"


@dataclass(frozen=True)
class Staged:
    original: Path
    reader: Reader
    columns: Sequence[Column]
    path: Path

    def digest(self) -> str:
        """Of the rows, not the file: the same rows saved with other line endings are the same content."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def place(self, row: int) -> str:
        """Where the user finds the nth row."""
        if self.reader is not readers.read_csv:
            return f"row {row}"
        lines = readers.csv_lines(self.original, [column.name for column in self.columns])
        return f"line {next(itertools.islice(lines, row - 1, None), row)}"


def write(db: duckdb.DuckDBPyConnection, staged: Staged) -> None:
    columns = staged.columns
    names = [quoted(column.name) for column in columns]
    staged.reader(db, staged.original, [column.name for column in columns]).create_view("file")
    cleaned = ", ".join(f"{column.cleaned} AS {quoted(column.name)}" for column in columns)
    db.execute(
        f"CREATE VIEW cleaned AS FROM (SELECT {cleaned} FROM file) WHERE coalesce({', '.join(names)}) IS NOT NULL"
    )
    any_bad = " OR ".join(column.is_bad for column in columns)
    try:
        sound = db.sql(f"FROM cleaned WHERE if({any_bad}, error('{UNCLEAR}'), true)")
        sound.write_csv(str(staged.path), header=False)
    except duckdb.InvalidInputException as error:
        if UNCLEAR not in str(error):
            raise
        flags = ", ".join(column.is_bad for column in columns)
        row, values, bad = db.execute(
            f"""SELECT "#row", [{", ".join(names)}], [{flags}]
                FROM (SELECT *, row_number() OVER () AS "#row" FROM cleaned) WHERE {any_bad} LIMIT 1"""
        ).fetchall()[0]
        column, value = columns[bad.index(True)], values[bad.index(True)]
        found = "empty" if value is None else repr(value[:80])
        raise BadFile(f"{staged.place(row)}: {column.name} is {found}, and must be {column.meaning}.") from None
    if not staged.path.stat().st_size:
        raise BadFile("the file has no rows.")


def explain(error: duckdb.Error) -> str:
    head = str(error).split("Possible fix")[0].split("Possible Solution")[0].split("\n\n")[0]
    lines = [line for line in head.splitlines() if line.strip()]
    if found := re.search(r"CSV Error on Line: (\d+)", lines[0]):
        return f"line {found[1]}: {lines[-1][:200]}"
    return lines[0][:300]


@contextmanager
def stage(path: Path, reader: Reader, columns: Sequence[Column]) -> Iterator[Staged]:
    with tempfile.TemporaryDirectory() as folder:
        # DuckDB takes * and [ in a name as a pattern, so readers see the file under a plain one.
        link = Path(folder, "file" + re.sub(r"[^\w.]", "", path.suffix, flags=re.ASCII))
        link.symlink_to(path.absolute())
        staged = Staged(link, reader, columns, Path(folder, "rows"))
        try:
            with duckdb.connect(config={"memory_limit": MEMORY_LIMIT, "threads": 2, "temp_directory": folder}) as db:
                write(db, staged)
        except (duckdb.InvalidInputException, duckdb.BinderException, duckdb.ConversionException) as error:
            raise BadFile(explain(error)) from None
        except duckdb.IOException as error:
            if "No space left" in str(error) or "Could not write" in str(error):
                raise
            raise BadFile(explain(error)) from None
        except PermissionError:
            raise BadFile("the file's permissions do not let the lab read it.") from None
        yield staged
