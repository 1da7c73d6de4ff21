"""Imported once by each Celery worker, before it forks: preloads libraries and reports health.

Nothing that a DAG imports from dags/ or plugins/ is preloaded: it would go stale when it is edited.
"""

import gc
import importlib
import socket
from typing import Any

from airflow.providers.celery.executors.celery_executor_utils import app
from airflow.sdk.listener import get_listener_manager
from celery import bootsteps, signals

from lab_runtime.paths import SHARED

LIBRARIES = (
    "airflow.sdk.execution_time.task_runner",
    "airflow.sdk.execution_time.supervisor",
    "airflow.dag_processing.dagbag",
    "airflow.providers.standard.decorators.python",
    "airflow.sdk.definitions.asset.metadata",
    "airflow.sdk.definitions.connection",
    "airflow.sdk.definitions.decorators",
    "airflow.sdk.definitions.retry_policy",
    "airflow.sdk.definitions.timetables.interval",
    "airflow.sdk.definitions.timetables.trigger",
    "airflow.sdk.execution_time.cache",
    "duckdb",
    "filelock",
    "httpx",
    "psycopg2.extras",
    "psycopg2.sql",
)
BEAT_SECONDS = 2

for library in LIBRARIES:
    importlib.import_module(library)
# Otherwise every task searches plugins/ again. The lab restarts the workers when a plugin changes.
get_listener_manager()


@signals.worker_process_init.connect
def keep_memory_shared(**_: Any) -> None:
    """A collection would touch, and so copy, every page that the processes share."""
    gc.freeze()


class Beat(bootsteps.StartStopStep):
    """Touches a file for as long as this worker is connected to its queue. `make status` reads it."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    timer: Any = None

    def start(self, consumer: Any) -> None:
        beat = SHARED / "workers" / socket.gethostname()
        beat.touch()
        self.timer = consumer.timer.call_repeatedly(BEAT_SECONDS, beat.touch)

    def stop(self, consumer: Any) -> None:
        if self.timer:
            self.timer.cancel()


app.steps["consumer"].add(Beat)
