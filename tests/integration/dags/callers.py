"""DAGs that reach for things outside the sandbox. No name here leads to a real host."""

import os
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import requests
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

DATA = Path(os.environ["LAB_DATA_DIR"])


def caller(name, **more):
    return DAG(
        name, schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), default_args={"retries": 1}, **more
    )


def save(text="done"):
    (DATA / "called.txt").write_text(text)


def notify(_context):
    requests.post("https://pager.test/notices", json={"at": time.time()}, timeout=10)


def notify_slowly(context):
    time.sleep(3)
    notify(context)


with caller("sends_invoice"):

    @task
    def send(ds=None):
        requests.post("http://outside.test/invoices", json={"day": ds}, timeout=10).raise_for_status()

    send()

with caller("asks_then_sends"):

    @task
    def send():
        if not requests.get("https://shop.test/invoices", timeout=10).json():
            requests.post("https://shop.test/invoices", json={}, timeout=10)

    send()

with caller("reads_api"):

    @task
    def fetch(ds=None):
        reply = requests.get(f"http://outside.test/prices?day={ds}&api_key={os.environ.get('MY_KEY')}", timeout=10)
        reply.raise_for_status()
        save(reply.text)

    fetch()

with caller("swallows_a_blocked_write"):

    @task
    def write():
        # In a sandbox this name does not lead to the lab's own server.
        with suppress(OSError):
            socket.create_connection(("postgres", 5432), timeout=10)
        save()

    write()

with caller("sends_notices", on_success_callback=notify_slowly):
    task(task_id="write", on_success_callback=notify)(save)()

with caller("raises_alarms"):
    task(task_id="write", retries=0)(save)() >> task(task_id="alarm", trigger_rule="one_failed")(lambda: notify(None))()

with caller("asks_about_today"):

    @task
    def fetch():
        requests.get(f"https://shop.test/invoices?day={datetime.now():%Y-%m-%d}", timeout=10).raise_for_status()
        save()

    fetch()

with caller("needs_spark"):
    spark = BashOperator(task_id="spark", bash_command="spark-submit {{ conn.nowhere.host }}")
    spark >> task(task_id="write")(save)()

with caller("calls_the_source"):

    @task
    def put():
        requests.put("http://source:8000/thing", data="same", timeout=10)

    put()

with caller("leaks_secrets"):

    @task
    def write():
        secrets = f"{os.environ['AIRFLOW_CONN_WAREHOUSE']} {os.environ['MY_KEY']}"
        print(f"Connecting with {secrets}")
        with (DATA / "leaked.txt").open("a") as file:
            file.write(secrets + "\n")

    write()

with caller("starts_itself", is_paused_upon_creation=False):
    task(task_id="nothing")(lambda: None)()
