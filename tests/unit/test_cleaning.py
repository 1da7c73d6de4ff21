import math
import os
import time
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_lab.taxi.recount import count_by_day
from taxi.daily import Day
from taxi.errors import SuspectMonth, UnusableData
from taxi.fleets import GREEN, YELLOW
from taxi.lake import Lake
from taxi.monthly import Month
from taxi.periods import Period
from taxi.trips import Counts

DAY = Period.day(date(2024, 3, 10))
NOON = "2024-03-10 12:00:00"
trips = st.lists(
    st.tuples(
        st.datetimes(datetime(2024, 3, 9, 22), datetime(2024, 3, 11, 2))
        | st.sampled_from([datetime(2024, 3, 10), datetime(2024, 3, 11), datetime(2088, 1, 1), None]),
        st.integers(1, 4) | st.sampled_from([None, 999]),
        st.integers(-500, 10**9).map(lambda cents: cents / 100) | st.sampled_from([None, math.nan, math.inf, -0.0]),
    ),
    max_size=25,
)


def day_of(raw):
    return Day(Lake(raw.parent), GREEN, DAY, raw, "http://host/file")


def month_of(raw):
    return Month(Lake(raw.parent), GREEN, DAY.month, raw, "http://host/file")


@settings(max_examples=40)
@given(trips)
def test_a_day_holds_exactly_its_trips_with_a_fare_of_zero_or_more(tmp_path_factory, write_trips, rows):
    raw = write_trips(tmp_path_factory.mktemp("lake") / "raw.parquet", rows)
    today = [row for row in rows if row[0] and row[0].date() == DAY.start]
    kept = [(zone or 264, fare) for _, zone, fare in today if fare is not None and 0 <= fare < math.inf]

    counts, zones = day_of(raw).summarise()

    assert {zone: count for zone, count, _ in zones} == Counter(zone for zone, _ in kept)
    cents = sum(round(fare * 100) for _, fare in kept)
    assert sum(fares for *_, fares in zones) * 100 == cents
    assert (counts.rows_read, counts.rows_loaded) == (len(today), len(kept))
    assert counts.rejected_missing_fare + counts.rejected_negative_fare == len(today) - len(kept)
    assert count_by_day(raw).get(DAY.start, (0, 0)) == (len(kept), cents)


def test_every_odd_row_is_loaded_or_rejected_with_its_reason(tmp_path, write_trips):
    rows = [(NOON, 1, -133391414), (NOON, 1, 133391414.01), ("2088-01-24", 1, 5), (None, 1, 5)]
    rows += [(NOON, 1, None), (NOON, 1, math.nan), (NOON, None, 2), (NOON, 999, 3)]
    (tmp_path / "zones.csv").write_text("LocationID,Borough\n1,N/A\n264,Unknown\n")

    counts, boroughs = month_of(write_trips(tmp_path / "raw.parquet", rows)).summarise(tmp_path / "zones.csv")

    assert counts == Counts(
        8, rejected_outside_period=2, rejected_missing_fare=2, rejected_negative_fare=1, rows_loaded=3
    )
    assert boroughs == [("N/A", 1, Decimal("133391414.01"), 1), ("Unknown", 2, 5, 2)]


@pytest.mark.parametrize(
    "select",
    [
        "*, 1 AS cbd_congestion_fee",
        "* RENAME (PULocationID AS pulocationid, lpep_pickup_datetime AS LPEP_Pickup_Datetime)",
        "COLUMNS(*)::VARCHAR",
        "* REPLACE (PULocationID::DOUBLE AS PULocationID, fare_amount::FLOAT AS fare_amount)",
        "* REPLACE (lpep_pickup_datetime::TIMESTAMP_NS AS lpep_pickup_datetime)",
        "* REPLACE (timezone('UTC', lpep_pickup_datetime) AS lpep_pickup_datetime)",
    ],
)
def test_added_renamed_and_retyped_columns_change_nothing(tmp_path, write_trips, select):
    rows = [("2024-03-10 00:00:00", 7, 10.1), ("2024-03-10 23:59:59", 7, 0.2), ("2024-03-11 00:00:00", 7, 99)]
    assert day_of(write_trips(tmp_path / "raw.parquet", rows, select)).summarise()[1] == [(7, 2, Decimal("10.30"))]


def test_an_empty_day_fails_validation(tmp_path, write_trips):
    with pytest.raises(UnusableData, match="no green trips to load on 2024-03-10"):
        day_of(write_trips(tmp_path / "raw.parquet", [("2024-03-09", 1, 5)])).validate()


def test_old_staged_days_are_pruned_and_staged_again_when_needed(tmp_path, write_trips):
    raw = write_trips(tmp_path / "raw.parquet", [(NOON, 1, 5)])
    old = day_of(raw).stage()
    os.utime(old, (time.time() - 4 * 86400,) * 2)
    Day(Lake(tmp_path), GREEN, Period.day(date(2024, 3, 11)), raw, "").stage()
    assert not old.exists()
    assert day_of(raw).validate().rows_loaded == 1


def test_month_limits_can_be_overridden_both_ways(tmp_path, write_trips):
    month = month_of(write_trips(tmp_path / "raw.parquet", [(NOON, 1, 5)] * 9 + [("2001-01-01", 1, 5)]))
    with pytest.raises(SuspectMonth, match="fewer than min_rows"):
        month.validate()
    with pytest.raises(SuspectMonth, match="max_outside_share"):
        month.validate(min_rows=0)
    assert month.validate(min_rows=10, max_outside_share=0.1).rows_loaded == 9


def test_the_floors_admit_the_smallest_real_months_only_when_they_happened():
    assert YELLOW.row_floor(date(2020, 4, 1)) <= 238_073
    assert YELLOW.row_floor(date(2020, 7, 1)) <= 800_412
    assert YELLOW.row_floor(date(2020, 3, 1)) == YELLOW.row_floor(date(2020, 8, 1)) == 1_000_000
    assert GREEN.row_floor(date(2025, 1, 1)) <= 35_000


def test_the_clean_file_has_the_documented_columns_and_only_kept_rows(tmp_path, write_trips):
    clean = month_of(write_trips(tmp_path / "raw.parquet", [(NOON, 7, 5.5), (NOON, 7, -1)])).transform()
    assert clean == tmp_path / "clean/green/month=2024-03/trips.parquet"
    found = duckdb.connect().read_parquet(str(clean), hive_partitioning=False)
    assert found.columns == ["pickup_at", "pickup_zone", "dropoff_zone", "fare_amount", "tip_amount"]
    assert found.fetchall() == [(datetime(2024, 3, 10, 12), 7, 1, Decimal("5.50"), 1)]


def test_a_write_that_fails_leaves_the_old_file_whole_and_no_draft(tmp_path):
    target = tmp_path / "file"
    target.write_text("old")

    def fill_the_disk():
        with Lake(tmp_path).writing(target) as draft:
            draft.write_text("half")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        fill_the_disk()
    assert target.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".locks", "file"]
