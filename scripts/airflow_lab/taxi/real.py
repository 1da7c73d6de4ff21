"""Reads the trip files and zone tables that users bring. The user's file is only ever read."""

import glob
import gzip
import re
import tempfile
import zlib
from datetime import date
from pathlib import Path
from typing import Any

import duckdb

from airflow_lab.cluster.database import quoted
from airflow_lab.errors import LabError
from airflow_lab.hints import option
from airflow_lab.taxi.inbox_code import csv_text, dates
from airflow_lab.taxi.synthetic import SHAPES

Db = duckdb.DuckDBPyConnection
NEEDED_NUMBERS = ("pulocationid", "dolocationid", "fare_amount", "tip_amount")
KNOWN_COLUMNS = (
    *("PULocationID", "DOLocationID", "fare_amount", "tip_amount"),
    *("tpep_pickup_datetime", "lpep_pickup_datetime", "locationid", "borough", "zone", "service_zone"),
)


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def read_csv(db: Db, path: Path, scratch: Path) -> duckdb.DuckDBPyRelation:
    """Every column that has a name."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            layout = csv_text.find_layout(file, KNOWN_COLUMNS, known_spelling)
            if not layout or not any(layout.header):
                raise LabError(f"{path} is empty, or has no header.")
            if twice := [name for name in KNOWN_COLUMNS if layout.header.count(name) > 1]:
                raise LabError(f"{path}: line {layout.header_line}: the header has {', '.join(twice)} more than once.")
            file.seek(0)
            names = list({name.lower(): name for name in reversed(layout.header) if name}.values())
            rows = csv_text.read_rows(db, file, layout, names, scratch)
            return rows.select(", ".join(quoted(name) for name in reversed(names)))
    except UnicodeDecodeError:
        raise LabError(f"{path} is neither Parquet nor UTF-8 text. Save it as CSV UTF-8.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise LabError(f"{path} is not a whole gzip file. Download it again.") from None


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def known_spelling(heading: str) -> str:
    """`PU Location ID` is TLC's `PULocationID`. Other headings stay as they are."""
    return next((name for name in KNOWN_COLUMNS if letters(name) == letters(heading)), heading.strip())


def open_file(db: Db, path: Path) -> dict[str, str]:
    """Makes `file` a view or table of the file. Returns its column names, by TLC's lower-case spelling of them."""
    if is_parquet(path):
        db.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False).create_view("file")
        return {name.lower(): name for name in db.table("file").columns}
    if path.suffix.lower() == ".parquet":
        raise LabError(f"{path} is not a Parquet file. Download it again.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            rows = read_csv(db, path, Path(folder, "lines"))
            rows.filter("trim(concat(*COLUMNS(*))) <> ''").create("file")
        except duckdb.InvalidInputException as error:
            raise LabError(f"{path}: {csv_text.explain(error)}") from None
    return {name.lower(): name for name in db.table("file").columns}


def fleet_and_month(path: Path, fleet: str | None, month: date | None) -> tuple[str, date]:
    if not fleet and len(named := [name for name in SHAPES if name in path.name.lower()]) == 1:
        fleet = named[0]
    if not month and (found := re.search(r"(?<!\d)(20\d\d)[-_](0[1-9]|1[0-2])(?!\d)", path.name)):
        month = date(int(found[1]), int(found[2]), 1)
    if not fleet or not month:
        example = f"{option('fleet', 'yellow')} {option('month', '2024-01')}"
        raise LabError(f"The name {path.name} does not tell the fleet and the month. Add {example}.")
    return fleet, month


def require_trip_columns(path: Path, columns: dict[str, str], fleet: str) -> None:
    if len(columns) < 3:
        raise LabError(f"{path} is not a table with a header and the same number of values on every line.")
    if not {"pulocationid", "dolocationid"} <= columns.keys():
        raise LabError(
            f"{path} has no zone ids (PULocationID, DOLocationID), so it cannot be loaded by zone. "
            "TLC's Parquet files have them from 2011 on."
        )
    if missing := {f"{SHAPES[fleet].prefix}_pickup_datetime", *NEEDED_NUMBERS} - columns.keys():
        raise LabError(f"{path} has no {', '.join(sorted(missing))}: it is not {fleet} trips. Check {option('fleet')}.")


def first_unreadable(db: Db, column: str, conversion: str) -> str | None:
    found = db.execute(f"SELECT {column} FROM file WHERE trim({column}) <> '' AND ({conversion}) IS NULL LIMIT 1")
    return next((str(value) for (value,) in found.fetchall()), None)


def as_time(db: Db, path: Path, name: str, month: date) -> str:
    column = quoted(name)
    # An offset would move the time, and TLC's times are New York's own.
    is_iso = rf"regexp_full_match(trim({column}), '\d{{4}}[-/][-/\d]+[T ][\d:.]+Z?')"
    iso = f"if({is_iso}, try_cast(trim({column}) AS TIMESTAMP), NULL)"
    if first_unreadable(db, column, iso) is None:
        return iso
    values = f"SELECT trim({column}) AS value FROM file WHERE trim({column}) <> '' AND ({iso}) IS NULL"
    found = dates.readings(db, values, dates.CLOCKS)
    if (unreadable := found[0].stuck_at) is not None:
        raise LabError(f"{path}: {name} has {unreadable!r}, which is not a clear time. Write 2024-01-15 08:30:00.")
    times = [f"coalesce({iso}, {reading.sql(f'trim({column})')})" for reading in found]
    if len(times) > 1:
        # The values fit both orders of day and month, so the file's month has to tell them apart.
        in_month = "SELECT avg((date_trunc('month', {}) = ?)::INTEGER) FROM file"
        shares = [db.execute(in_month.format(time), [month]).fetchall()[0][0] for time in times]
        if max(shares) <= 0.5 or shares[0] == shares[1]:
            raise LabError(
                f"{path}: {name} has {first_unreadable(db, column, iso)!r}, which is not a clear time: "
                "the day or the month could come first. Write 2024-01-15 08:30:00."
            )
        return times[shares.index(max(shares))]
    return times[0]


def as_number(db: Db, path: Path, key: str, name: str) -> str:
    column = quoted(name)
    number = f"try_cast({csv_text.with_decimal_point(f'trim({column})')} AS DOUBLE)"
    if (unreadable := first_unreadable(db, column, number)) is None:
        return number
    if key in NEEDED_NUMBERS:
        raise LabError(f"{path}: {name} has {unreadable!r}, which is not a plain number. Write it as 1234.50.")
    return column


def convert_csv(db: Db, path: Path, columns: dict[str, str], month: date, target: Path) -> None:
    typed = [
        (as_time(db, path, name, month) if key.endswith("_datetime") else as_number(db, path, key, name))
        + f" AS {quoted(name)}"
        for key, name in columns.items()
    ]
    db.sql(f"SELECT {', '.join(typed)} FROM file").write_parquet(str(target))


def require_month(db: Db, path: Path, parquet: Path, fleet: str, month: date) -> None:
    picked = f"date_trunc('month', try_cast({SHAPES[fleet].prefix}_pickup_datetime AS TIMESTAMP))"
    usual, share = db.execute(
        f"SELECT mode({picked}), avg(({picked} IS NOT DISTINCT FROM ?)::INTEGER) FROM read_parquet(?)",
        [month, glob.escape(str(parquet))],
    ).fetchall()[0]
    if usual is None:
        raise LabError(f"{path} has no trips with a readable pickup time.")
    if share < 0.5:
        raise LabError(
            f"{path} holds the wrong month: most of it is {usual:%Y-%m}, not {month:%Y-%m}. "
            f"Publish it with {option('month', f'{usual:%Y-%m}')}, "
            f"or with {option('force', True)} to watch the pipeline refuse it."
        )


def zone_rows(db: Db, path: Path, columns: dict[str, str]) -> list[tuple[object, ...]]:
    picks = [
        f"trim({quoted(columns[key])}::VARCHAR)" if key in columns else "NULL"
        for key in ("locationid", "borough", "zone", "service_zone")
    ]
    rows: dict[int, tuple[object, ...]] = {}
    for zone, borough, *rest in db.execute(f"SELECT {', '.join(picks)} FROM file").fetchall():
        if not re.fullmatch(r"\d{1,6}(\.0)?", zone or "") or int(float(zone)) in rows or not borough:
            raise LabError(f"{path}: the row {zone!r}, {borough!r} needs a LocationID of its own and a Borough.")
        rows[int(float(zone))] = (int(float(zone)), borough, *rest)
    if not rows:
        raise LabError(f"{path} has no zones.")
    return list(rows.values())
