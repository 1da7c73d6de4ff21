"""### One day of taxi trips, by pickup zone

`extract` lands the month's file and stages the day, `validate` judges its rows, and `load` replaces
the day in `daily_zone` and `load_audit`. Any task can run again at any time with the same result.

The run for a day starts when that day has ended in UTC. A run with no logical date takes `day`.

    make backfill DAG=taxi_daily FROM=2024-01-01 TO=2024-01-07
"""

from dataclasses import asdict
from datetime import UTC, datetime, time, timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, Param, dag, task

from pipelines import alerts, taxi_runs
from pipelines.resources import WarehouseHook
from taxi.fleets import FLEETS, Fleet


def build(fleet: Fleet) -> None:
    @dag(
        dag_id=f"{fleet.dag_prefix}_daily",
        # A plain cron string would date each run by when it fires, not by the day it covers.
        schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
        start_date=datetime.combine(fleet.first_month, time(), UTC),
        catchup=False,
        params={"day": Param(None, type=["null", "string"], description="Instead of a logical date: 2024-01-15")},
        default_args={
            "owner": "taxi",
            "retries": 2,
            "retry_delay": timedelta(minutes=5),
            "retry_policy": taxi_runs.RETRY_WHAT_CAN_HEAL,
            "execution_timeout": timedelta(minutes=15),
            "on_failure_callback": alerts.task_failed,
        },
        on_failure_callback=alerts.run_failed,
        tags=["taxi", fleet.name],
        doc_md=__doc__,
    )
    def daily() -> None:
        @task(multiple_outputs=False)
        def extract() -> Any:
            landed = taxi_runs.land(fleet, taxi_runs.period_of_run("day"))
            taxi_runs.day(fleet, landed).stage()
            return landed

        @task
        def validate(landed: Any) -> None:
            print(taxi_runs.day(fleet, landed).validate())

        @task(multiple_outputs=False)
        def load(landed: Any) -> dict[str, int]:
            with WarehouseHook().connect() as warehouse:
                return asdict(taxi_runs.day(fleet, landed).load(warehouse))

        landed = extract()
        validate(landed) >> load(landed)

    daily()


for each in FLEETS:
    build(each)
