"""### Catchup and branching

Runs on Mondays and Fridays, each run after its interval has ended. Unpause it and the scheduler makes
every run between the start and end dates. It writes nothing. To see the runs beforehand:

    make schedule DAG=schedule_demo
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, dag, task

from pipelines import alerts


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * 1,5", timezone="UTC"),
    start_date=datetime(2020, 8, 15, tzinfo=UTC),
    end_date=datetime(2020, 8, 31, tzinfo=UTC),
    catchup=True,
    default_args={
        "owner": "taxi",
        "retries": 1,
        "execution_timeout": timedelta(minutes=5),
        "on_failure_callback": alerts.task_failed,
    },
    on_failure_callback=alerts.run_failed,
    tags=["example"],
    doc_md=__doc__,
)
def schedule_demo() -> None:
    @task.branch
    def which_part(data_interval_start: Any = None) -> str:
        return "weekdays" if data_interval_start is None or data_interval_start.weekday() < 4 else "weekend"

    @task
    def weekdays() -> None:
        print("This interval covers Monday to Thursday.")

    @task
    def weekend() -> None:
        print("This interval covers Friday to Sunday.")

    # By default, one skipped branch would skip this task too.
    @task(trigger_rule="none_failed_min_one_success")
    def done() -> None:
        print("One branch ran.")

    which_part() >> [weekdays(), weekend()] >> done()


schedule_demo()
