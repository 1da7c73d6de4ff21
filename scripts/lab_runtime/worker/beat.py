"""Tells `make status` that this worker takes tasks."""

import socket
from typing import Any

from airflow.providers.celery.executors.celery_executor_utils import app
from celery import bootsteps

from lab_runtime.paths import SHARED

BEAT_SECONDS = 2


class Beat(bootsteps.StartStopStep):
    """Touches a file for as long as this worker is connected to its queue."""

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
