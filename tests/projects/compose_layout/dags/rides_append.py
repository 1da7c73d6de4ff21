"""Like rides, but it only appends to the report, so a second try doubles the day there."""

import json
import os
from datetime import datetime
from pathlib import Path

import pandas as pd
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task
from sqlalchemy import create_engine, text

AIRFLOW_HOME = os.environ.get("AIRFLOW_HOME", "/opt/airflow")
RIDES_DB = "postgresql://root:root@pgdatabase:5432/city_rides"
SUMS = "SELECT day, station, count(*), sum(minutes) FROM rides WHERE day = :day GROUP BY day, station"

with DAG("rides_append", schedule="@daily", start_date=datetime(2024, 1, 1), default_args={"retries": 2}):
    download = BashOperator(
        task_id="download",
        bash_command=f"curl -sSf $RIDES_URL/rides.csv -o {AIRFLOW_HOME}/rides_{{{{ ds }}}}.csv",
    )

    @task
    def load(ds=None):
        shortest = json.loads(Path("/opt/airflow/config/rides.json").read_text())["shortest_minutes"]
        rides = pd.read_csv(f"{AIRFLOW_HOME}/rides_{ds}.csv").assign(day=datetime.fromisoformat(ds).date())
        with create_engine(RIDES_DB).begin() as database:
            database.execute(text("DELETE FROM rides WHERE day = :day"), {"day": ds})
            rides[rides.minutes >= shortest].to_sql("rides", database, if_exists="append", index=False)

    @task
    def report(ds=None):
        with create_engine(RIDES_DB).connect() as database:
            sums = [tuple(row) for row in database.execute(text(SUMS), {"day": ds})]
        with PostgresHook("reports").get_conn() as reports, reports.cursor() as cursor:
            cursor.execute(Path("/opt/airflow/sql/station_days.sql").read_text())
            cursor.executemany("INSERT INTO station_days VALUES (%s, %s, %s, %s)", sums)

    download >> load() >> report()
