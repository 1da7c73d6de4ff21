"""Strikes the faults that `make fail` and the drills arm.

Each strike is one JSON file in armed/. A try claims it by renaming it into fired/, so it strikes
exactly once however many workers there are, and the host can prove that it did.
"""

import json
import logging
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab_runtime.paths import SHARED

ARMED = SHARED / "faults" / "armed"
FIRED = SHARED / "faults" / "fired"
STUBS = SHARED / "faults" / "stubs.json"

log = logging.getLogger("airflow.task")


class ForcedFailure(Exception):
    """A failure that somebody asked for."""


def armed_for(dag_id: str, task_id: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in sorted(ARMED.glob("*.json")):
        try:
            fault = json.loads(path.read_text())
        except FileNotFoundError:
            continue
        if (fault["dag"], fault["task"]) == (dag_id, task_id):
            yield path, fault


def wait_until_disarmed(fired: Path) -> None:
    while fired.exists():
        time.sleep(0.005)


def strike(when: str, ti: Any) -> None:
    for path, fault in armed_for(ti.dag_id, ti.task_id):
        if fault["when"] != when or fault["map_index"] not in (None, ti.map_index):
            continue
        try:
            fired = path.rename(FIRED / path.name)
        except FileNotFoundError:
            continue
        if fault["how"] == "hold":
            log.warning("Held for a moment by an airflow-lab drill.")
            wait_until_disarmed(fired)
            continue
        message = f"This failure was forced by airflow-lab: {fault['how']} {when} the task's work."
        log.error(message)
        if fault["how"] == "kill":
            # An out-of-memory kill or a lost machine also ends whatever the task started.
            import psutil

            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
            os.kill(os.getpid(), signal.SIGKILL)
        if fault["how"] == "hang":
            wait_until_disarmed(fired)
        raise ForcedFailure(message)


def between_strikes(work: Callable[[], Any], context: Any) -> Any:
    from airflow.sdk import exceptions

    strike("before", context["ti"])
    try:
        result = work()
    except (
        # Branches, skips and DAG triggers end their work by raising.
        exceptions.DownstreamTasksSkipped,
        exceptions.AirflowSkipException,
        exceptions.DagRunTriggerException,
    ):
        strike("after", context["ti"])
        raise
    strike("after", context["ti"])
    return result


def with_strikes(operator: Any) -> Any:
    class Armed(operator):
        def execute(self, context: Any) -> Any:
            execute = super().execute
            return between_strikes(lambda: execute(context), context)

        def resume_execution(self, next_method: str, next_kwargs: Any, context: Any) -> Any:
            if next_method == "execute":
                return super().resume_execution(next_method, next_kwargs, context)
            resume = super().resume_execution
            return between_strikes(lambda: resume(next_method, next_kwargs, context), context)

    Armed.__name__ = operator.__name__
    return Armed


def stubbed(operator: Any) -> Any:
    class Stub(operator):
        def render_template_fields(self, *_: Any, **__: Any) -> None:
            """Its templates may need what only the real system has."""

        def execute(self, context: Any) -> None:
            log.warning("This task is listed under `stub` in lab.toml, so it succeeds without running.")

    Stub.__name__ = operator.__name__
    return Stub


def attach(task: Any) -> None:
    """Changes a task only in the process about to run it, and only when it is stubbed or a fault is armed for it."""
    from airflow.sdk import get_parsing_context

    if get_parsing_context().task_id != task.task_id:
        return
    attribute = "operator_class" if task.is_mapped else "__class__"
    if STUBS.exists() and task.task_id in json.loads(STUBS.read_text()).get(task.dag_id, ()):
        setattr(task, attribute, stubbed(getattr(task, attribute)))
    if next(armed_for(task.dag_id, task.task_id), None):
        setattr(task, attribute, with_strikes(getattr(task, attribute)))
