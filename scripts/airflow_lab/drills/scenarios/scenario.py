"""What every scenario gets, and what it gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from airflow_lab.airflow.schedules import Tick
from airflow_lab.drills.runner import Played, Struck
from airflow_lab.drills.workload import Workload
from airflow_lab.stores.store import Task, Way, Write


@dataclass(frozen=True)
class Baseline:
    """The DAG, and how it runs when nothing goes wrong."""

    work: Workload
    tick: Tick
    neighbour: Tick | str
    """The next or previous date, or why the DAG has none to try."""
    is_periodic: bool
    clean: Played
    stubbed: list[str]

    @property
    def tasks(self) -> dict[tuple[str, str], list[int]]:
        """The tasks that did work, in order, by DAG and id, with their map indexes."""
        found: dict[tuple[str, str], set[int]] = {}
        for dag, task, index in (one.task for one in self.clean.tries if one.state == "success"):
            if dag != self.work.dag.dag_id or task not in self.stubbed:
                found.setdefault((dag, task), set()).add(index)
        return {key: sorted(indexes) for key, indexes in found.items()}

    def name_of(self, task: Task) -> str:
        return str(task) if task.dag == self.work.dag.dag_id else f"{task.dag}.{task}"


@dataclass(frozen=True)
class Attempt:
    """One trial, before it is played."""

    fault: str
    act: Callable[[], Struck]
    """Runs the DAG under the fault, to its end."""
    dates: tuple[Tick, ...]
    """The end state must match a clean run of these dates, one after the other."""
    task: Task | None = None
    """The task that the fault strikes, if it strikes one."""
    point: tuple[Write, Way] | None = None
    """The write that it strikes, if it strikes one."""
    clock_ahead: timedelta | None = None
    cause: str | None = None
    """What a failure means, where the scenario alone says so."""


@dataclass(frozen=True)
class NotApplicable:
    reason: str


Scenario = Callable[[Baseline], Iterator[Attempt | NotApplicable]]
