"""How some runs ended."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any

from airflow_lab.airflow import advice, task_logs
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.cluster.database import Row
from airflow_lab.errors import LabError
from airflow_lab.project.folder import Project


@dataclass(frozen=True)
class Task:
    """One task of one run, as its latest try ended."""

    task_id: str
    map_index: int
    """-1 for a task that is not mapped."""
    state: str | None
    """Airflow's word for it: success, failed, skipped, upstream_failed. None if it was never considered."""
    tries: int
    """The number of its latest try. Tries add up when a date is run again."""
    hostname: str | None
    """The worker that ran it."""
    error: str | None = None
    """The exception, where it was raised, and the fix if the lab knows one, for a task that failed."""
    log: str | None = field(default=None, repr=False)
    """The last try's log, for a task that failed."""
    read_xcoms: InitVar[Callable[[], dict[str, Any]]] = dict

    def __post_init__(self, read_xcoms: Callable[[], dict[str, Any]]) -> None:
        # Not a field, so that a task can still be compared and written as JSON.
        self.__dict__["_read_xcoms"] = read_xcoms

    @cached_property
    def xcoms(self) -> dict[str, Any]:
        """What it pushed, by key, as the JSON that Airflow stores. What it returned is under "return_value".

        They are read at first use, so the lab must still be running.
        """
        return dict(self.__dict__["_read_xcoms"]())

    @property
    def name(self) -> str:
        """The id, with the index of a mapped task: load[2]."""
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


@dataclass(frozen=True)
class Run:
    """One DAG run that has ended, with its tasks in the order that they started."""

    dag_id: str
    run_id: str
    logical_date: datetime | None
    state: str
    tasks: list[Task]

    @property
    def ok(self) -> bool:
        """Whether it succeeded. Airflow also calls a run with no tasks a success, and this does not."""
        return self.state == "success" and bool(self.tasks)

    def task(self, name: str) -> Task:
        """The task with this id, or "load[2]" for an instance of a mapped one."""
        return {task.name: task for task in self.tasks}[name]

    @property
    def error(self) -> str:
        """A line for each task that failed, even in a run that succeeded. Empty if none did."""
        if not self.tasks:
            return "The run had no tasks."
        errors = [f"{task.name} failed on try {task.tries}: {task.error}" for task in self.tasks if task.error]
        return "\n".join(errors) or ("" if self.ok else "The run timed out or was marked failed.")


@dataclass(frozen=True)
class Outcome:
    """True when every run succeeded and had tasks."""

    runs: list[Run]

    def __bool__(self) -> bool:
        return all(run.ok for run in self.runs)

    def __repr__(self) -> str:
        return f"<{sum(run.ok for run in self.runs)} of {len(self.runs)} runs succeeded> {self.error}".strip()

    @property
    def error(self) -> str:
        """Why runs failed. Empty if none did."""
        return "\n".join(run.error for run in self.runs if not run.ok)

    def task(self, name: str) -> Task:
        """The task with this id, for an outcome of a single run. With several, use `runs[n].task(name)`."""
        (run,) = self.runs
        return run.task(name)


def xcoms_of(metadata: Metadata, dag_id: str, run_id: str, task: Row) -> dict[str, Any]:
    """Airflow keeps each try's XComs, so a later run of the same date does not change them."""
    which = {"task": task["task_id"], "index": task["map_index"], "try_number": task["tries"]}
    rows = metadata.query("xcoms", dag=dag_id, run=run_id, **which)
    if not rows and not metadata.query("runs_by_id", dag=dag_id, runs=[run_id]):
        raise LabError(f"The run {run_id} has been deleted, and its XComs too. Read them before that.")
    return {row["key"]: row["value"] for row in rows}


def read(project: Project, metadata: Metadata, dag_id: str, run_ids: list[str]) -> Outcome:
    tasks: dict[str, list[Task]] = {run_id: [] for run_id in run_ids}
    # Finding the fix reads the project's code, and many tasks may have failed alike.
    fix_for = cache(partial(advice.for_error, project))
    with metadata.connected() as connected:
        for row in connected.query("tasks_of_runs", dag=dag_id, runs=run_ids):
            run_id = row.pop("run_id")
            if row["state"] == "failed":
                path = task_logs.of_try(project, dag_id, run_id, row["task_id"], row["map_index"], row["tries"])
                error = task_logs.error(path)
                row |= {"error": f"{error}\n{fix_for(error)}".rstrip(), "log": path and task_logs.render(path)}
            tasks[run_id].append(Task(**row, read_xcoms=partial(xcoms_of, metadata, dag_id, run_id, row)))
        runs = connected.query("runs_by_id", dag=dag_id, runs=run_ids)
    return Outcome([Run(dag_id, **run, tasks=tasks[run["run_id"]]) for run in runs])
