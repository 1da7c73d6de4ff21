"""Reads a raw TLC file, in any of its layouts, as one plain shape with a verdict for each row."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path

import duckdb

from taxi.errors import SourceUnavailable, UnusableData
from taxi.fleets import Fleet
from taxi.periods import Period
from taxi.queries import connect, sql

REPUBLISH = "Publish the right file (`make seed FILE=...`) or correct TAXI_SOURCE_URL."


@dataclass(frozen=True)
class Counts:
    """What became of the rows that were read for a period."""

    rows_read: int
    rejected_outside_period: int
    rejected_missing_fare: int
    rejected_negative_fare: int
    rows_loaded: int


def open_parquet(db: duckdb.DuckDBPyConnection, path: Path) -> duckdb.DuckDBPyRelation:
    return db.read_parquet(glob.escape(str(path)), hive_partitioning=False)


def open_trips(db: duckdb.DuckDBPyConnection, path: Path, fleet: Fleet, period: Period) -> None:
    """Makes the view `trips`."""
    raw = open_parquet(db, path)
    types = {name.lower(): str(kind) for name, kind in zip(raw.columns, raw.types, strict=True)}
    if not {"pulocationid", "dolocationid"} <= types.keys():
        raise UnusableData(
            "the file has no zone ids (PULocationID, DOLocationID), so it cannot be loaded by zone. "
            f"Use TLC's Parquet files from {fleet.first_month:%Y-%m} on."
        )
    if missing := {fleet.pickup_column, "fare_amount", "tip_amount"} - types.keys():
        raise UnusableData(f"the file has no {', '.join(sorted(missing))}: it is not {fleet.name} trips. {REPUBLISH}")
    pickup = duckdb.ColumnExpression(fleet.pickup_column)
    if "TIME ZONE" in types[fleet.pickup_column]:
        # Some writers flag wall-clock times as UTC. The digits are still New York's.
        pickup = duckdb.FunctionExpression("make_timestamp", duckdb.FunctionExpression("epoch_us", pickup))
    columns = ["PULocationID", "DOLocationID", "fare_amount", "tip_amount"]
    raw.select(pickup.alias("pickup"), *map(duckdb.ColumnExpression, columns)).create_view("raw")
    db.execute("SET VARIABLE period_start = ?::TIMESTAMP", [period.start])
    db.execute("SET VARIABLE period_end = ?::TIMESTAMP", [period.end])
    db.execute(sql("trips"))


def count(db: duckdb.DuckDBPyConnection) -> Counts:
    """Counts the verdicts in the view `trips`."""
    return Counts(*db.execute(sql("count_verdicts")).fetchall()[0])


def origin(path: Path) -> str:
    """Synthetic files say so in their own footer, so the mark survives copying and renaming."""
    with path.open("rb") as file:
        # A Parquet file ends with its footer, the footer's length and PAR1.
        file.seek(-8, os.SEEK_END)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        return "synthetic" if b"airflow_lab_synthetic" in file.read() else "real"


def verify(path: Path, fleet: Fleet, month: Period) -> None:
    with path.open("rb") as file:
        beginning = file.read(40)
    if not beginning.startswith(b"PAR1"):
        raise SourceUnavailable(
            f"the answer is not Parquet: it begins {beginning!r}. A proxy or an error page may be in the way. "
            "Check TAXI_SOURCE_URL, then run again."
        )
    try:
        with connect() as db:
            open_trips(db, path, fleet, month)
            counts = count(db)
            if counts.rejected_outside_period * 2 > counts.rows_read:
                (usual,) = db.execute(sql("usual_month")).fetchall()[0]
                holds = f"holds the wrong month, {usual}" if usual else "has no readable pickup times"
                raise UnusableData(
                    f"the file {holds}: {counts.rejected_outside_period:,} of its {counts.rows_read:,} rows "
                    f"are outside {month}. {REPUBLISH}"
                )
            db.execute(sql("read_every_value")).fetchall()
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise SourceUnavailable(
            f"the Parquet file is truncated or damaged ({str(error).splitlines()[0]}). A retry downloads it again."
        ) from None
