"""How some runs ended."""

from dataclasses import dataclass, field
from datetime import datetime

from airflow_lab.database import fetch
from airflow_lab.runs import task_logs
from airflow_lab.site import Site

TASKS = """
    SELECT run_id, task_id, region_index AS map_index, state, try_number AS tries, hostname
    FROM task_instance WHERE dag_id = %s AND run_id = ANY(%s) AND working_set AND state IS DISTINCT FROM 'removed'
    ORDER BY start_date, task_id, region_index
"""
RUNS = "SELECT run_id, logical_date, state FROM dag_run WHERE dag_id = %s AND run_id = ANY(%s) ORDER BY logical_date"


@dataclass(frozen=True)
class Task:
    task_id: str
    map_index: int
    state: str | None
    tries: int
    hostname: str | None
    error: str | None = None
    log: str | None = field(default=None, repr=False)
    """The last try's log, for a task that failed."""

    @property
    def name(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


@dataclass(frozen=True)
class Run:
    dag_id: str
    run_id: str
    logical_date: datetime | None
    state: str
    tasks: list[Task]

    @property
    def ok(self) -> bool:
        return self.state == "success" and bool(self.tasks)

    def task(self, name: str) -> Task:
        return {task.name: task for task in self.tasks}[name]

    @property
    def error(self) -> str:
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
        return "\n".join(run.error for run in self.runs if not run.ok)

    def task(self, name: str) -> Task:
        """The task of that name in the only run."""
        (run,) = self.runs
        return run.task(name)


def read(site: Site, dag_id: str, run_ids: list[str]) -> Outcome:
    tasks: dict[str, list[Task]] = {run_id: [] for run_id in run_ids}
    with site.metadata.session() as cursor:
        for row in fetch(cursor, TASKS, [dag_id, run_ids]):
            run_id = row.pop("run_id")
            if row["state"] == "failed":
                path = task_logs.of_try(site.home, dag_id, run_id, row["task_id"], row["map_index"], row["tries"])
                row |= {"error": task_logs.error(path), "log": path and task_logs.render(path)}
            tasks[run_id].append(Task(**row))
        runs = fetch(cursor, RUNS, [dag_id, run_ids])
    return Outcome([Run(dag_id, **run, tasks=tasks[run["run_id"]]) for run in runs])
