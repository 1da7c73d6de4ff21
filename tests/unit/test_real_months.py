from datetime import timedelta

import pytest

from real_data import EXPECTED, TLC, needs_real_data
from taxi.daily import Day
from taxi.errors import UnusableData
from taxi.fleets import GREEN
from taxi.lake import Lake
from taxi.monthly import Month
from taxi.periods import Period
from taxi.source import Source
from taxi.zones import read_boroughs

pytestmark = needs_real_data


@pytest.mark.parametrize("name", EXPECTED or ["none"])
def test_every_day_and_borough_comes_out_to_the_cent(name, publisher, host, tmp_path):
    expected, month, lake = EXPECTED[name], Period.parse(name[15:22]), Lake(tmp_path)
    publisher.publish_file(TLC / "trips" / name, None, None, force=False)
    host.body = publisher.trips("green", month.start).read_bytes()
    raw = Source(host.url, lake).land_trips(GREEN, month)

    days = {}
    for offset in range((month.end - month.start).days):
        day = Day(lake, GREEN, Period.day(month.start + timedelta(days=offset)), raw, host.url)
        day.stage()
        day.validate()
        _, zones = day.summarise()
        days[str(day.period)] = [len(zones), sum(row[1] for row in zones), sum(row[2] for row in zones) * 100]
    assert days == expected["days"]

    whole = Month(lake, GREEN, month, raw, host.url)
    counts = whole.validate()
    assert (counts.rows_read, counts.rejected_outside_period) == (expected["rows"], expected["outside_month"])
    assert counts.rejected_negative_fare == expected["negative_fare_in_month"]
    _, boroughs = whole.summarise(publisher.zone_table)
    assert {row[0]: row[1] for row in boroughs} == expected["trips_by_borough"]
    assert sum(row[2] for row in boroughs) * 100 == expected["fare_cents"]


def test_february_under_januarys_name_is_never_landed(host, tmp_path):
    host.body = (TLC / "awkward/wrong-month/green_tripdata_2025-01.parquet").read_bytes()
    with pytest.raises(UnusableData, match="wrong month, 2025-02"):
        Source(host.url, Lake(tmp_path)).land_trips(GREEN, Period.parse("2025-01"))
    assert not list(tmp_path.rglob("*.parquet"))


def test_the_synthetic_zone_table_has_the_true_boroughs(publisher):
    publisher.publish_missing([], [])
    assert read_boroughs(publisher.zone_table) == read_boroughs(TLC / "zones/taxi_zone_lookup.csv")


def test_the_old_zone_table_keeps_na_as_a_value(publisher):
    publisher.publish_file(TLC / "zones/taxi_zone_lookup_old.csv", None, None, force=False)
    assert publisher.zone_table.read_text().splitlines()[-1] == "265,Unknown,NA,N/A"
