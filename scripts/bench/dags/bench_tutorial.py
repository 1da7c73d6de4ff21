"""The daily DAG as tutorials write it: pandas reads the whole month and filters by formatted date."""

import os
import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, dag, task


@dag(schedule=CronDataIntervalTimetable("@daily", timezone="UTC"), start_date=datetime(2024, 1, 1, tzinfo=UTC))
def tutorial() -> None:
    @task
    def extract(ds: Any = None) -> str:
        import pandas

        month = Path(os.environ["LAB_DATA_DIR"], f"yellow_tripdata_{ds[:7]}.parquet")
        if not month.exists():
            download = month.with_suffix(f".{ds}")
            urllib.request.urlretrieve(f"{os.environ['TAXI_SOURCE_URL']}/trip-data/{month.name}", download)
            download.replace(month)
        trips = pandas.read_parquet(month, columns=["tpep_pickup_datetime", "PULocationID", "fare_amount"])
        day = month.with_name(f"trips_{ds}.parquet")
        trips[trips.tpep_pickup_datetime.dt.strftime("%Y-%m-%d") == ds].to_parquet(day)
        return str(day)

    @task
    def validate(path: Any) -> Any:
        import pandas

        trips = pandas.read_parquet(path)
        if trips.empty:
            raise ValueError("No trips")
        trips[trips.fare_amount >= 0].to_parquet(path)
        return path

    @task
    def load(path: Any, ds: Any = None) -> None:
        import pandas
        import psycopg2.extras

        zones = pandas.read_parquet(path).groupby("PULocationID").fare_amount.agg(["count", "sum"])
        rows = [("tutorial", ds, int(zone), int(trips), float(fares)) for zone, trips, fares in zones.itertuples()]
        with psycopg2.connect(os.environ["AIRFLOW_CONN_WAREHOUSE"]) as db, db.cursor() as cursor:
            cursor.execute("DELETE FROM daily_zone WHERE fleet = 'tutorial' AND day = %s", [ds])
            psycopg2.extras.execute_values(cursor, "INSERT INTO daily_zone VALUES %s", rows)

    load(validate(extract()))


tutorial()
