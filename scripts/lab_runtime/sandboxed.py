"""What the lab adds to tasks in a sandbox: it marks who is at work, and lists a task's writes for a drill."""

import os
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import get_parsing_context

from lab_runtime import callers, clock, writes

CLOSING_CALLBACKS = ("on_success_callback", "on_failure_callback", "on_retry_callback", "on_skipped_callback")
ONLY_AFTER_FAILURE = ("one_failed", "all_failed")
# These never start a run by the clock.
WITHOUT_TIMES = ("NullTimetable", "AssetTriggeredTimetable", "PartitionedAssetTimetable")

# A task's process runs one task. These hold what lasts while its own code runs, and while its callbacks do.
at_work, in_callbacks = ExitStack(), ExitStack()


def keep_schedule_off(dag: Any) -> None:
    if type(dag.timetable).__name__ not in WITHOUT_TIMES:
        dag.is_paused_upon_creation = True


def allow_past_dates(dag: Any) -> None:
    """With start_date=datetime.now(), a DAG has no past date to run, and every parse moves its start again."""
    now = datetime.now(UTC)
    for owner in (dag, *dag.tasks):
        if owner.start_date and now - timedelta(days=1) < owner.start_date <= now:
            owner.start_date = (owner.start_date - timedelta(days=400)).replace(
                hour=0, minute=0, second=0, microsecond=0
            )


def work_has_ended(_context: Any = None) -> None:
    at_work.close()
    in_callbacks.enter_context(callers.in_callback())


def prepare(task: Any) -> None:
    """Puts a callback of the lab's before the task's own, in the process that is about to run it."""
    if get_parsing_context().task_id != task.task_id:
        return
    # Again, because Airflow only logs an error in a listener. Here one fails the task.
    clock.shift_if_asked()
    for kind in CLOSING_CALLBACKS:
        if own := getattr(task, kind):
            setattr(task, kind, [work_has_ended, *own])
    if own := task.on_execute_callback:
        task.on_execute_callback = [
            lambda _: in_callbacks.enter_context(callers.in_callback()),
            *own,
            lambda _: in_callbacks.close(),
        ]


class Listener:
    @hookimpl
    def on_starting(self, component: Any) -> None:
        """In a task's process this comes before the DAG's file is read, which may itself look at the clock."""
        if type(component).__name__ == "TaskRunnerMarker":
            clock.shift_if_asked()

    @hookimpl
    def on_task_instance_running(self, task_instance: Any) -> None:
        ti, index = task_instance, -1 if task_instance.map_index is None else task_instance.map_index
        callers.mark_task(ti.dag_id, ti.task_id, index, ti.try_number)
        if ti.task.trigger_rule in ONLY_AFTER_FAILURE:
            # It raises an alarm, as a callback does, and a clean run has nothing to compare that with.
            in_callbacks.enter_context(callers.in_callback())
        # Postgres records it with each write.
        os.environ["PGAPPNAME"] = f"{ti.try_number} {ti.task_id}" + (f"[{index}]" if index >= 0 else "")
        at_work.enter_context(writes.watch(ti.dag_id, ti.task_id, index, ti.try_number, ti.run_id))

    @hookimpl
    def on_task_instance_success(self) -> None:
        work_has_ended()

    @hookimpl
    def on_task_instance_failed(self) -> None:
        """The failure's e-mail follows, which is a notice too."""
        work_has_ended()
