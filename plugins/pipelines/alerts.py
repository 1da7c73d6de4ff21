"""One alert for each task that fails for good: a line in data/alerts.jsonl, and a POST to a webhook.

A task's own failure callback does not run when its process is killed on the last try. So the DAG's
failure callback reports whichever failed tasks have not been reported yet.
"""

import json
import logging
import os
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import httpx
from airflow.sdk import conf
from airflow.sdk._shared.secrets_masker import redact
from filelock import FileLock

from pipelines.resources import data_dir

WEBHOOK_SECONDS = 5
KILLED = "The task's process or its worker was killed."

log = logging.getLogger(__name__)


def task_failed(context: Any) -> None:
    ti, error = context["ti"], context.get("exception")
    name = ti.task_id if ti.map_index in (None, -1) else f"{ti.task_id}_{ti.map_index}"
    text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else KILLED
    record(context["dag_run"], name, str(redact(text)), ti.log_url, ti.try_number)


def run_failed(context: Any) -> None:
    run = context["dag_run"]
    states = context["ti"].get_task_states(dag_id=run.dag_id, run_ids=[run.run_id])[run.run_id]
    page = f"{conf.get('api', 'base_url').rstrip('/')}/dags/{run.dag_id}/runs/{quote(run.run_id)}/tasks"
    for task, state in states.items():
        if state == "failed":
            record(run, task, KILLED, f"{page}/{task}", None)


def record(run: Any, task: str, error: str, link: str, attempt: int | None) -> None:
    # Clearing a finished run gives it a new start time, and its failures are then new ones.
    key = {"dag": run.dag_id, "task": task, "run": run.run_id, "run_started": run.start_date.isoformat()}
    alert = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        **key,
        "try": attempt,
        "error": error,
        "log": link,
    }
    path = data_dir() / "alerts.jsonl"
    with FileLock(data_dir() / ".locks" / "alerts.lock"), path.open("a+") as file:
        file.seek(0)
        mark = json.dumps(key)[1:-1]
        earlier = [json.loads(line)["try"] for line in file if mark in line and line.endswith("}\n")]
        if earlier and (attempt is None or attempt in earlier or None in earlier):
            return
        file.write(json.dumps(alert) + "\n")
    if webhook := os.environ.get("LAB_ALERT_WEBHOOK"):
        # httpx logs each request's address, and a webhook's address is its secret.
        logging.getLogger("httpx").setLevel(logging.WARNING)
        try:
            httpx.post(webhook, json=alert, timeout=WEBHOOK_SECONDS).raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL) as failure:
            log.warning("The alert webhook did not take the alert: %s", type(failure).__name__)
