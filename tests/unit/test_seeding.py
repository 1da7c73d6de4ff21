import gzip
from datetime import date, datetime

import duckdb
import pytest

from airflow_lab.errors import LabError
from airflow_lab.taxi.source import default_months, recipe_of
from real_data import TLC, needs_real_data

JANUARY = date(2024, 1, 1)
HEADER = "lpep_pickup_datetime,PULocationID,DOLocationID,fare_amount,tip_amount\n"
CLEAN = HEADER + "2024-01-02 08:00:00,7,8,10.5,1\n2024-01-03 17:30:00,9,8,4,0\n"
TRIPS = [(datetime(2024, 1, 2, 8), 7, 10.5), (datetime(2024, 1, 3, 17, 30), 9, 4)]


def query(path, select, rest=""):
    return duckdb.connect().execute(f"SELECT {select} FROM read_parquet(?) {rest}", [str(path)]).fetchall()


def publish(publisher, path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    publisher.publish_file(path, None, None, **{"force": False} | options)
    return query(publisher.trips("green", JANUARY), "lpep_pickup_datetime, PULocationID, fare_amount")


def test_a_synthetic_month_is_the_same_every_time(publisher):
    path, editions = publisher.trips("yellow", JANUARY), []
    for _ in range(2):
        publisher.publish_synthetic("yellow", [JANUARY], 50_000, force=False)
        editions.append(path.read_bytes())
        path.unlink()
    assert editions[0] == editions[1]


def test_a_synthetic_month_has_a_real_months_rhythm_and_dirt(publisher):
    publisher.publish_synthetic("yellow", [JANUARY], 400_000, force=False)
    path = publisher.trips("yellow", JANUARY)
    shares = [
        "fare_amount < 0",
        "passenger_count IS NULL",
        "trip_distance = 0",
        "payment_type = 1",
        "PULocationID = 132",
    ]
    (found,) = query(path, ", ".join(f"avg(({share})::INT)" for share in shares) + ", avg(fare_amount)")
    assert found == pytest.approx((0.0126, 0.047, 0.02, 0.78, 0.049, 18), rel=0.1)
    hours = [hour for (hour,) in query(path, "hour(tpep_pickup_datetime)", "GROUP BY 1 ORDER BY count(*)")]
    assert (hours[0], hours[-1]) == (4, 18)
    assert query(path, "count(*)", "WHERE strftime(tpep_pickup_datetime, '%Y-%m') <> '2024-01'") == [(3,)]


@needs_real_data
def test_synthetic_columns_are_tlcs(publisher):
    publisher.publish_synthetic(None, [JANUARY], 10, force=False)
    db = duckdb.connect()
    green, yellow = (db.read_parquet(str(publisher.trips(fleet, JANUARY))) for fleet in ("green", "yellow"))
    real = db.read_parquet(str(TLC / "trips/green_tripdata_2024-03.parquet"))
    assert (green.columns, green.types) == (real.columns, real.types)
    assert yellow.columns == db.read_csv(str(TLC / "awkward/yellow_tripdata_2025-01_sample.csv")).columns[:-1]


@pytest.mark.parametrize(
    ("today", "months"),
    [(date(2026, 3, 1), [1, 2, 3]), (date(2026, 3, 3), [1, 2, 3]), (date(2026, 3, 20), [2, 3])],
)
def test_the_default_months_cover_what_an_unpaused_dag_asks_for(today, months):
    assert default_months(today) == [JANUARY, *(date(2026, month, 1) for month in months)]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("10.5", "10,5"),
        CLEAN.upper().replace("\n", "\n\n"),
        CLEAN + ",,,,\n",
        CLEAN.replace(",1\n", ",1,,\n").replace(",0\n", ",0,,\n"),
        CLEAN.replace("2024-01-02", "2 Jan 2024").replace("2024-01-03 17:30:00", "03.01.2024 17:30"),
        "Trips\r\n \n" + CLEAN.replace("PULocationID", "PU Location ID").replace("_", " "),
        HEADER + "01/02/2024 08:00:00 AM,7,8,10.5,1\n01/03/2024 05:30:00 PM,9,8,4,0\n",
        HEADER + "02/01/2024 08:00,7,8,10.5,1\n03/01/2024 17:30,9,8,4,0\n",
    ],
)
def test_csv_as_people_save_it_gives_the_same_trips(publisher, tmp_path, saved):
    assert publish(publisher, tmp_path / "green_tripdata_2024-01.csv", saved) == TRIPS


def test_odd_file_names_stay_text_and_the_file_is_not_touched(publisher, tmp_path):
    path, content = tmp_path / "green 2024-01 [1] 'é'; $(x).csv.gz", gzip.compress(CLEAN.encode())
    assert publish(publisher, path, content) == TRIPS
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("trips.csv", CLEAN, "does not tell the fleet and the month"),
        ("yellow_2024-01.csv", CLEAN, "not yellow trips"),
        ("green_2024-01.csv", CLEAN.replace("2024-01", "2024-02"), "wrong month"),
        ("green_2024-01.csv", CLEAN.replace("10.5", '"1,234"'), "'1,234'"),
        ("green_2024-01.csv", CLEAN.replace("PULocationID", "longitude"), "no zone ids"),
        ("green_2024-01.csv", CLEAN + "\n2024-01-04 08:00:00,7,8,10,5,1\n", "line 5: the row has more values"),
        ("green_2024-01.csv", CLEAN + "2024-01-04 08:00:00,7\n", "line 4: the row has fewer values"),
        ("green_2024-01.csv", HEADER, "no trips"),
        ("green_2024-01.csv", "", "empty"),
        ("green_2024-01.parquet", "<html>", "not a Parquet file"),
        ("green_2024-01.parquet", "PAR1 and no more", "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_and_the_published_one_stays(publisher, tmp_path, name, saved, cause):
    publish(publisher, tmp_path / "green_tripdata_2024-01.csv", CLEAN)
    before = publisher.trips("green", JANUARY).read_bytes()
    with pytest.raises(LabError, match=cause):
        publish(publisher, tmp_path / name, saved)
    assert publisher.trips("green", JANUARY).read_bytes() == before


def test_synthetic_data_replaces_a_real_file_only_when_forced(publisher, tmp_path, reporter):
    publish(publisher, tmp_path / "green_tripdata_2024-01.csv", CLEAN)
    publisher.publish_synthetic(None, [JANUARY], 10, force=False)
    assert "green 2024-01 is a real file, and stays. --force replaces it." in reporter.said
    with pytest.raises(LabError, match="real file"):
        publisher.publish_synthetic("green", [JANUARY], 10, force=False)
    assert recipe_of(publisher.trips("green", JANUARY)) is None
    publisher.publish_synthetic("green", [JANUARY], 10, force=True)
    assert recipe_of(publisher.trips("green", JANUARY))


def test_a_month_republished_within_a_second_gets_a_new_modification_time(publisher, tmp_path):
    seconds = []
    for fare in ("10.5", "10.6", "10.7"):
        publish(publisher, tmp_path / "green_tripdata_2024-01.csv", CLEAN.replace("10.5", fare))
        seconds.append(int(publisher.trips("green", JANUARY).stat().st_mtime))
    assert seconds[0] < seconds[1] < seconds[2]
