"""A worker's slots: one process each, there only while it is needed."""

import gc
import os
from contextlib import suppress
from typing import Any

from airflow.providers.celery.executors.celery_executor_utils import app
from celery import signals
from celery.worker import state
from celery.worker.autoscale import Autoscaler

IDLE_LOOK_SECONDS = 0.25

# Airflow checks once that a task's process has exited, when its sockets close. If it has not, the slot is held for
# another second. That happens when the supervisor, on waking, takes the core from the exiting task.
# Under SCHED_BATCH a process that wakes never takes the core from another.
with suppress(OSError):
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@signals.worker_init.connect
@signals.worker_ready.connect
def keep_memory_shared(**_: Any) -> None:
    """Celery collects before each fork, which would copy every shared page. Airflow unfreezes on worker_ready."""
    gc.freeze()


@signals.worker_process_shutdown.connect
def end_at_once(exitcode: int, **_: Any) -> None:
    """A slot would linger for a second, in which Celery forks no other in its place."""
    os._exit(exitcode)


class SlotsOnDemand(Autoscaler):
    """Forks a slot when a task needs one, and ends the spare ones as soon as the worker has no task at all."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, keepalive=IDLE_LOOK_SECONDS, **options)

    @property
    def qty(self) -> int:
        """Losing the connection to Redis empties the first set, though its tasks run on."""
        return len({*state.reserved_requests, *state.active_requests})

    def scale_down(self, n: int) -> None:
        # Celery takes a slot for idle until it has acknowledged its task, and could end it along with the task.
        if not self.qty:
            self.pool.shrink(n)


app.conf.worker_autoscaler = SlotsOnDemand
# After Redis restarts, this would hold the worker for good to as many tasks as it had slots at that moment.
app.conf.worker_enable_prefetch_count_reduction = False
