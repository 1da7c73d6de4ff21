"""Airflow's CeleryExecutor, changed in when it works and never in what it runs.

A stock scheduler sleeps for a fixed time between passes, so it is either slow to react or busy
while idle. Here it does not sleep: the executor's heartbeat waits instead, watching one cheap query,
and returns as soon as there is something to schedule.
"""

import json
import os
import time
from typing import Any

import psycopg
from airflow.callbacks.callback_requests import CallbackRequest
from airflow.executors.workloads.types import TaskInstanceUuid
from airflow.providers.celery.executors.celery_executor import CeleryExecutor
from redis import RedisError

from lab_runtime import garbage, metadata
from lab_runtime.paths import IN_SANDBOX, SHARED
from lab_runtime.reparsing import Reparser

# (seconds between looks, longest wait). The longest wait bounds how late a retry or a schedule is.
WHILE_RUNNING = (0.015, 1.0)
WHILE_IDLE = (0.05, 3.0)
LONGEST_GATHERING = 0.25
LOST_RESULT_SECONDS = 10


class LabCeleryExecutor(CeleryExecutor):
    def start(self) -> None:
        super().start()
        self._db = psycopg.connect(metadata.address(), autocommit=True)
        self._reparser = Reparser(self._db)
        self._progress: object = None
        self._finished: set[Any] = set()
        self._next_sweep = 0.0
        self._woke = time.monotonic()
        self._crowded = max(4, 2 * (os.cpu_count() or 1))
        self._pass_began = 0.0
        self._callbacks: dict[str, float] = {}
        garbage.once_started()

    def heartbeat(self) -> None:
        if IN_SANDBOX:
            self._note_pass()
        was_full = self.slots_available <= 0
        try:
            if self.slots_occupied:
                # Sending to a broker that is down would cost each task one of its tries.
                self.celery_app.backend.client.ping()
            super().heartbeat()
            self._wait_for_work(was_full)
        except RedisError as error:
            self.log.warning("Redis is not answering; tasks wait for it: %s", error)
            time.sleep(1)
        self._free_lost_slots()
        self._reparser.look(self._callbacks)
        self._pass_began = time.time()

    def send_callback(self, request: CallbackRequest) -> None:
        super().send_callback(request)
        self._callbacks[request.filepath] = time.time()

    def _note_pass(self) -> None:
        """Tells a drill that a pass has ended, and which files were sent callbacks, so that it can wait for them."""
        draft = SHARED / f"scheduler-{os.getpid()}.tmp"
        draft.write_text(json.dumps({"last_pass_began": self._pass_began, "callbacks": self._callbacks}))
        draft.replace(SHARED / "scheduler.json")

    def _wait_for_work(self, was_full: bool) -> None:
        started = time.monotonic()
        if len(self.running) >= self._crowded:
            # Every core is busy. A pass reads every active run, so it pays to let changes gather.
            time.sleep(min(started - self._woke, LONGEST_GATHERING))
        while True:
            asked = time.monotonic()
            progress = self._db.execute(metadata.PROGRESS, prepare=True).fetchone()
            assert progress
            pause, longest = WHILE_RUNNING if progress[0] else WHILE_IDLE
            now = time.monotonic()
            if progress != self._progress or now - started > longest:
                break
            if was_full and self.slots_available > 0:
                break
            # With thousands of tasks the query is no longer cheap, so it is asked less often.
            time.sleep(max(pause, min(0.25, 5 * (now - asked))))
            if was_full:
                self.sync()
        self._progress, self._woke = progress, time.monotonic()
        self.sync()

    def _free_lost_slots(self) -> None:
        """A result that Redis lost would hold its slot for ever; the database knows the task ended."""
        if time.monotonic() < self._next_sweep:
            return
        self._next_sweep = time.monotonic() + LOST_RESULT_SECONDS
        keys: dict[Any, Any] = {key.id: key for key in self.workloads if isinstance(key, TaskInstanceUuid)}
        for (in_flight,) in self._db.execute(metadata.TASKS_IN_FLIGHT, [list(keys)]):
            del keys[in_flight]
        for key in self._finished.intersection(keys.values()):
            del self.workloads[key]
            self.running.discard(key)
        self._finished = set(keys.values())
