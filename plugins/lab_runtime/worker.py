"""Imported by each Celery worker before it forks: preloads libraries, sizes the pool and reports health.

Nothing that a DAG imports from dags/ or plugins/ is preloaded: it would go stale when it is edited.
"""

import gc
import importlib
import os
import socket
from contextlib import suppress
from typing import Any

from airflow.providers.celery.executors.celery_executor_utils import app
from airflow.sdk.listener import get_listener_manager
from celery import bootsteps, signals
from celery.worker.autoscale import Autoscaler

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
    "cffi.cparser",
    "duckdb",
    "filelock",
    "httpx",
    "psycopg2.extras",
    "psycopg2.sql",
)
BEAT_SECONDS = 2
IDLE_LOOK_SECONDS = 0.25

for library in LIBRARIES:
    importlib.import_module(library)
# Otherwise every task searches plugins/ again. The lab restarts the workers when a plugin changes.
get_listener_manager()
# Airflow looks for a task's exit when its sockets close and, if that is too early, holds the slot a second longer.
# It is too early when the supervisor takes the core from the exiting task, which under this policy it never does.
with suppress(OSError):
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@signals.worker_before_create_process.connect
def keep_memory_shared(**_: Any) -> None:
    """A collection would touch, and so copy, every page that the processes share."""
    gc.freeze()


@signals.worker_process_shutdown.connect
def end_at_once(exitcode: int, **_: Any) -> None:
    """A slot would linger for a second, in which Celery forks no other in its place."""
    os._exit(exitcode)


class SlotsOnDemand(Autoscaler):
    """Forks a slot when a task needs one, and ends the spare ones as soon as the worker has no task at all."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, keepalive=IDLE_LOOK_SECONDS, **options)

    def scale_down(self, n: int) -> None:
        # Celery takes a slot for idle until it has acknowledged its task, and could end it along with the task.
        if not self.qty:
            self.pool.shrink(n)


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


app.conf.worker_autoscaler = SlotsOnDemand
app.steps["consumer"].add(Beat)
