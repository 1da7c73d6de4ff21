"""A deterministic month of made-up trips, with the columns, rhythm and dirt of TLC's 2024 files."""

import bisect
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import duckdb

from airflow_lab.taxi.zones import BOROUGHS

MARK = "airflow_lab_synthetic"
EDITION = 1
SLOTS = 16384
# Thousands of yellow trips in January 2024: on a mean day from Monday, and in each hour from midnight.
WEEKDAYS = (82, 93, 99, 107, 102, 105, 85)
HOURS = (79, 54, 38, 25, 17, 19, 41, 84, 117, 129, 139, 151, 165, 170, 183, 189, 190, 206, 213, 184, 160, 161, 143, 109)


@dataclass(frozen=True)
class Shape:
    prefix: str
    rows_a_day: int
    negative_share: float
    busiest: dict[int, float]
    """Zones with a share of their own. The rest is spread by borough."""
    boroughs: dict[str, float]
    columns: str


SHAPES = {
    "yellow": Shape(
        "tpep",
        96_000,
        0.0126,
        {132: 0.049, 161: 0.048, 237: 0.048, 236: 0.046, 138: 0.03, 264: 0.003, 265: 0.0005},
        {"Manhattan": 0.745, "Queens": 0.015, "Brooklyn": 0.012, "Bronx": 0.003, "Staten Island": 0.0002},
        "VendorID pickup dropoff passenger_count trip_distance RatecodeID store_and_fwd_flag PULocationID "
        "DOLocationID payment_type fare_amount extra mta_tax tip_amount tolls_amount improvement_surcharge "
        "total_amount congestion_surcharge Airport_fee",
    ),
    "green": Shape(
        "lpep",
        1_850,
        0.003,
        {74: 0.2, 75: 0.14, 166: 0.05, 41: 0.05, 43: 0.05, 264: 0.002, 265: 0.0005},
        {"Manhattan": 0.08, "Queens": 0.27, "Brooklyn": 0.14, "Bronx": 0.015, "Staten Island": 0.0002},
        "VendorID pickup dropoff store_and_fwd_flag RatecodeID PULocationID DOLocationID passenger_count "
        "trip_distance fare_amount extra mta_tax tip_amount tolls_amount ehail_fee improvement_surcharge "
        "total_amount payment_type trip_type congestion_surcharge",
    ),
}


def days_of(month: date) -> list[date]:
    return [day for offset in range(31) if (day := month + timedelta(days=offset)).month == month.month]


def full_size(fleet: str, month: date) -> int:
    return SHAPES[fleet].rows_a_day * len(days_of(month))


def recipe(fleet: str, month: date, rows: int) -> str:
    """Files with the same recipe hold the same rows."""
    return f"{EDITION} {fleet} {month:%Y-%m} {rows}"


def quantiles(weights: Sequence[float]) -> list[float]:
    """Positions along the weights that cut their total into equal slots."""
    edges = [0.0, *itertools.accumulate(weights)]
    positions = []
    for slot in range(SLOTS):
        target = edges[-1] * slot / SLOTS
        index = bisect.bisect_right(edges, target) - 1
        positions.append(index + (target - edges[index]) / weights[index])
    return [*positions, len(weights)]


def zone_slots(shape: Shape) -> list[int]:
    shares = dict(shape.busiest)
    for borough, share in shape.boroughs.items():
        zones = [zone for zone in BOROUGHS if BOROUGHS[zone] == borough and zone not in shape.busiest]
        popularity = [random.Random(zone).random() ** 2 + 0.01 for zone in zones]
        shares |= {zone: share * weight / sum(popularity) for zone, weight in zip(zones, popularity, strict=True)}
    ids = list(shares)
    return [ids[int(position)] for position in quantiles(list(shares.values()))[:-1]]


def write(db: duckdb.DuckDBPyConnection, path: Path, fleet: str, month: date, rows: int) -> None:
    shape, chance = SHAPES[fleet], random.Random(f"{fleet} {month}")
    days = [WEEKDAYS[day.weekday()] * chance.uniform(0.93, 1.07) for day in days_of(month)]
    seconds = [int(hour * 3600) for hour in quantiles([day * hour for day in days for hour in HOURS])]
    # Lists travel as text, which DuckDB reads far faster than it binds Python lists.
    db.execute("SET VARIABLE seconds = ?::VARCHAR::INTEGER[]", [str(seconds)])
    db.execute("SET VARIABLE zones = ?::VARCHAR::INTEGER[]", [str(zone_slots(shape))])
    names = {"pickup": f"{shape.prefix}_pickup_datetime", "dropoff": f"{shape.prefix}_dropoff_datetime"}
    columns = ", ".join(f"{column} AS {names.get(column, column)}" for column in shape.columns.split())
    trips = (Path(__file__).parent / "synthetic.sql").read_text()
    db.execute(
        f"""COPY (SELECT {columns} FROM ({trips})) TO $path
            (FORMAT parquet, ROW_GROUP_SIZE 1048576, KV_METADATA {{{MARK}: '{recipe(fleet, month, rows)}'}})""",
        {
            "path": str(path),
            "rows": rows,
            "month": month,
            "slots": SLOTS,
            "salt": chance.getrandbits(40),
            "negative": int(shape.negative_share * 65536),
        },
    )
