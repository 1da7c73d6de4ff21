"""### One month of taxi trips, cleaned and summed by borough

Runs at 06:00 UTC on the 3rd, for the month before. TLC in fact publishes a month seven weeks or more
after it ends, so against TLC's own host the scheduled run fails: backfill the month once it is out.

Set `min_rows` or `max_outside_share` to fail `validate` on purpose and watch it retry.

    make trigger DAG=taxi_monthly MONTH=2024-01
"""

from dataclasses import asdict
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import CronTriggerTimetable, Param, dag, task

from pipelines import alerts, taxi_runs
from pipelines.resources import WarehouseHook
from taxi.fleets import FLEETS, Fleet
from taxi.periods import Period


def build(fleet: Fleet) -> None:
    @dag(
        dag_id=f"{fleet.dag_prefix}_monthly",
        schedule=CronTriggerTimetable("0 6 3 * *", timezone="UTC"),
        start_date=datetime.combine(fleet.first_month, time(), UTC),
        catchup=False,
        max_active_runs=1,
        params={
            "month": Param(None, type=["null", "string"], description="Instead of a logical date: 2024-01"),
            "min_rows": Param(None, type=["null", "integer"], description=f"Usually {fleet.min_rows:,}"),
            "max_outside_share": Param(None, type=["null", "number"], description=f"Usually {fleet.max_outside_share}"),
        },
        default_args={
            "owner": "taxi",
            "retries": 3,
            "retry_delay": timedelta(hours=6),
            "retry_policy": taxi_runs.RETRY_WHAT_CAN_HEAL,
            "execution_timeout": timedelta(minutes=30),
            "on_failure_callback": alerts.task_failed,
        },
        on_failure_callback=alerts.run_failed,
        # With previous-month, the lab's commands name a run by the month that it loads.
        tags=["taxi", fleet.name, "previous-month"],
        doc_md=__doc__,
    )
    def monthly() -> None:
        @task
        def month_to_process() -> str:
            return str(taxi_runs.period_of_run("month"))

        @task(multiple_outputs=False)
        def extract(month: Any) -> Any:
            return taxi_runs.land(fleet, Period.parse(month)) | {"zones": str(taxi_runs.source().land_zones())}

        @task
        def validate(landed: Any, params: Any = None) -> None:
            print(taxi_runs.month(fleet, landed).validate(params["min_rows"], params["max_outside_share"]))

        @task
        def transform(landed: Any) -> str:
            return str(taxi_runs.month(fleet, landed).transform())

        @task(multiple_outputs=False)
        def load_summary(landed: Any) -> dict[str, int]:
            with WarehouseHook().connect() as warehouse:
                return asdict(taxi_runs.month(fleet, landed).load_summary(warehouse, Path(landed["zones"])))

        landed = extract(month_to_process())
        validate(landed) >> transform(landed) >> load_summary(landed)

    monthly()


for each in FLEETS:
    build(each)
