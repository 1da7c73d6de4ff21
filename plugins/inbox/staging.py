"""Turns a dropped file into plain CSV that COPY can take, or says where and why it cannot."""

import codecs
import hashlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from inbox import dates, readers
from inbox.columns import CLOCKS, Column, quoted
from inbox.csv_text import explain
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


def write_if_clear(db: duckdb.DuckDBPyConnection, staged: Staged, view: str) -> bool:
    any_bad = " OR ".join(column.is_bad for column in staged.columns)
    try:
        db.sql(f"FROM {view} WHERE if({any_bad}, error('{UNCLEAR}'), true)").write_csv(str(staged.path), header=False)
    except duckdb.InvalidInputException as error:
        if UNCLEAR not in str(error):
            raise
        return False
    return True


def respell_dates(db: duckdb.DuckDBPyConnection, columns: Sequence[Column], date_format: str | None) -> dict[str, str]:
    """Makes the view `respelled`. Returns, for each date column, the advice to give if a value is still unclear."""
    picks, advice = [], {}
    for column in columns:
        pick = name = quoted(column.name)
        if column.kind in CLOCKS:
            values = f"SELECT {name} AS value FROM cleaned WHERE {name} IS NOT NULL AND {column.is_bad}"
            found = dates.readings(db, values, CLOCKS[column.kind], date_format)
            if len(found) > 1:
                advice[column.name] = (
                    "No value in the column shows whether the day or the month comes first: "
                    'set the spec\'s date_format to "%d/%m/%Y" or "%m/%d/%Y", with the file\'s own separator.'
                )
            else:
                pick = column.respelled(found[0])
                advice[column.name] = (
                    f"The spec's date_format is {date_format!r}."
                    if date_format
                    else "A column must keep to one order of day and month. "
                    'For another spelling, set the spec\'s date_format, such as "%d/%m/%y".'
                )
        picks.append(f"{pick} AS {name}")
    # A refusal quotes the value as the user wrote it.
    written = ", ".join(quoted(column.name) for column in columns)
    db.execute(f'CREATE VIEW respelled AS SELECT {", ".join(picks)}, [{written}] AS "#written" FROM cleaned')
    return advice


def first_unclear(db: duckdb.DuckDBPyConnection, staged: Staged, advice: dict[str, str]) -> BadFile:
    flags = [column.is_bad for column in staged.columns]
    row, values, bad = db.execute(
        f"""SELECT "#row", "#written", [{", ".join(flags)}]
            FROM (SELECT *, row_number() OVER () AS "#row" FROM respelled) WHERE {" OR ".join(flags)} LIMIT 1"""
    ).fetchall()[0]
    column, value = staged.columns[bad.index(True)], values[bad.index(True)]
    found = "empty" if value is None else repr(value[:80])
    reason = f"{staged.place(row)}: {column.name} is {found}, and must be {column.meaning}."
    return BadFile(f"{reason} {advice[column.name]}" if value and column.name in advice else reason)


def write(db: duckdb.DuckDBPyConnection, staged: Staged, date_format: str | None) -> None:
    columns = staged.columns
    names = ", ".join(quoted(column.name) for column in columns)
    staged.reader(db, staged.original, [column.name for column in columns]).create_view("file")
    cleaned = ", ".join(f"{column.cleaned} AS {quoted(column.name)}" for column in columns)
    db.execute(f"CREATE VIEW cleaned AS FROM (SELECT {cleaned} FROM file) WHERE coalesce({names}) IS NOT NULL")
    # Most files have the year first, and are done in one pass.
    if not write_if_clear(db, staged, "cleaned"):
        advice = respell_dates(db, columns, date_format)
        if not advice or not write_if_clear(db, staged, f"(SELECT {names} FROM respelled)"):
            raise first_unclear(db, staged, advice)
    if not staged.path.stat().st_size:
        raise BadFile("the file has no rows.")


def offer_as_utf8(path: Path, encoding: str, target: Path) -> None:
    """Done before the reader is called, so that no reader has to know about encodings."""
    if codecs.lookup(encoding).name == "utf-8":
        target.symlink_to(path.absolute())
        return
    try:
        with path.open(encoding=encoding, newline="") as file, target.open("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(file, copy)
    except UnicodeError:
        raise BadFile(f"the file is not {encoding} text. Save it as that, or change the spec's encoding.") from None


@contextmanager
def stage(
    path: Path, reader: Reader, columns: Sequence[Column], *, date_format: str | None = None, encoding: str = "utf-8"
) -> Iterator[Staged]:
    with tempfile.TemporaryDirectory() as folder:
        # DuckDB takes * and [ in a name as a pattern, so readers see the file under a plain one.
        link = Path(folder, "file" + re.sub(r"[^\w.]", "", path.suffix, flags=re.ASCII))
        staged = Staged(link, reader, columns, Path(folder, "rows"))
        try:
            offer_as_utf8(path, encoding, link)
            with duckdb.connect(config={"memory_limit": MEMORY_LIMIT, "threads": 2, "temp_directory": folder}) as db:
                write(db, staged, date_format)
        except (duckdb.InvalidInputException, duckdb.BinderException, duckdb.ConversionException) as error:
            if re.search("invalid (unicode|utf-8)", str(error), re.IGNORECASE):
                line = re.match(r"line \d+: ", explain(error))
                raise BadFile(f"{line[0] if line else ''}{readers.NOT_UTF8}") from None
            raise BadFile(explain(error)) from None
        except duckdb.IOException as error:
            if "No space left" in str(error) or "Could not write" in str(error):
                raise
            raise BadFile(explain(error)) from None
        except PermissionError:
            raise BadFile("the file's permissions do not let the lab read it.") from None
        yield staged
