"""Small DAGs that let the tests look at the cluster from inside."""

import os
import socket
import time
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, CronDataIntervalTimetable, CronTriggerTimetable, dag, task, task_group

from pipelines import alerts
from pipelines.sensors import InboxSensor

DAILY = {
    "schedule": CronDataIntervalTimetable("@daily", timezone="UTC"),
    "start_date": datetime(2020, 1, 1, tzinfo=UTC),
}


@dag(**DAILY)
def echo():
    @task(multiple_outputs=False)
    def report(dag_run=None, data_interval_start=None, data_interval_end=None):
        interval = [str(data_interval_start)[:10], str(data_interval_end)[:10]]
        return {"conf": dag_run.conf, "interval": interval, "mine": os.environ.get("MY_SETTING")}

    report()


for name, schedule in {
    "every_third_day": timedelta(days=3),
    "fires_a_day_later": CronTriggerTimetable("@daily", timezone="UTC", interval=timedelta(days=1)),
}.items():
    with DAG(name, schedule=schedule, start_date=datetime(2024, 1, 1, 6, tzinfo=UTC)):
        BashOperator(task_id="nothing", bash_command="true")


@dag(max_active_tasks=32)
def spread():
    @task
    def where(_):
        time.sleep(1)
        return socket.gethostname()

    where.expand(_=list(range(24)))


@dag(max_active_tasks=2)
def limited():
    BashOperator.partial(task_id="nap").expand(bash_command=["sleep 0.6"] * 6)


@dag
def pooled():
    BashOperator.partial(task_id="nap", pool="warehouse").expand(bash_command=["sleep 0.6"] * 7)


@dag(default_args={"retries": 2, "execution_timeout": timedelta(seconds=4)})
def shapes():
    @task
    def mapped(number):
        return number

    @task.branch
    def choose():
        return "group.shell"

    @task_group
    def group():
        BashOperator(task_id="shell", bash_command="true")

    mapped.expand(number=[1, 2]) >> choose() >> group()


@dag(on_failure_callback=alerts.run_failed)
def alerting():
    @task(on_failure_callback=alerts.task_failed)
    def once():
        pass

    once()


@dag(**DAILY)
def waiting():
    InboxSensor(task_id="wait", folder="gate", pattern="*", wait_seconds=600, quiet_seconds=0)


@dag
def hungry():
    @task(retries=1)
    def eat(ti=None):
        hoard = []
        while ti.try_number == 1:
            hoard.append(b"x" * 100_000_000)

    eat()


@dag(max_active_tasks=32)
def soak():
    """Eight tasks fill the slots for five minutes, and keep every core busy for three. Four more wait."""

    @task(priority_weight=10)
    def occupy(_):
        began = time.monotonic()
        while time.monotonic() - began < 180:
            pass
        time.sleep(125)

    @task
    def late(_):
        pass

    for number in range(8):
        occupy(number)
    for number in range(4):
        late(number)


for build in (echo, spread, limited, pooled, shapes, alerting, waiting, hungry, soak):
    build()
