"""What the `lab` fixture is made of."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_docker.plugin import get_docker_services

from airflow_lab.airflow.outcome import Outcome
from airflow_lab.cluster import starting
from airflow_lab.drills.drill import drill
from airflow_lab.drills.report import Report
from airflow_lab.lab import Lab
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter
from airflow_lab.sandbox import lifetime
from airflow_lab.sandbox.copying import copy_project
from airflow_lab.taxi import example


class Printing(Reporter):
    def say(self, message: str) -> None:
        print(message)


class DisposableLab(Lab):
    """The `lab` fixture: a `Lab` in a sandbox, which can also seed and drill."""

    def __init__(self, project: Project) -> None:
        super().__init__(project, Printing(), example.example_of(project))
        self._failed_logs: list[tuple[str, str]] = []

    def drill(self, *dag_ids: str, date: str | None = None, only: str | None = None) -> Report:
        """Drills DAGs on a copy of this lab as it is now. The report is true when all pass.

        Args:
            dag_ids: The DAGs. With none, every DAG under [drills] in lab.toml, through every scenario.
            date: The logical date. By default the declared one, or else the latest that has never run.
            only: Scenarios, with commas between, or "default" or "all".
        """
        return drill(self, list(dag_ids), date, only)

    def seed(
        self,
        fleet: str | None = None,
        month: str | None = None,
        *,
        last_month: str | None = None,
        rows: int | None = None,
        file: str | Path | None = None,
        force: bool = False,
    ) -> None:
        """Publishes input for the example's DAGs, as the command `seed` does.

        Args:
            fleet: One fleet. By default, all.
            month: Such as "2024-01". By default, the demo's month and the recent ones.
            last_month: Publishes every month from `month` to this one.
            rows: Synthetic rows in each month. By default, the real size.
            file: A real file to publish in place of synthetic rows.
            force: Replace a real file, or publish a file that is wrong.
        """
        example.seed(self.cluster, fleet, month, last_month, rows, file, force=force)

    def wait(self, dag_id: str, run_ids: list[str]) -> Outcome:
        outcome = super().wait(dag_id, run_ids)
        self._failed_logs += [
            (f"Log of {dag_id}.{task.name} in {run.run_id}", task.log)
            for run in outcome.runs
            for task in run.tasks
            if task.log
        ]
        return outcome

    def take_failed_logs(self) -> list[tuple[str, str]]:
        """The title and text of each failed task's log since the last call, for pytest's report."""
        logs, self._failed_logs = self._failed_logs, []
        return logs


@contextmanager
def running(folder: Path, *, keep: bool = False) -> Iterator[DisposableLab]:
    """pytest-docker starts the cluster and, unless it is to be kept, removes it."""
    origin = Project.find(folder)
    if not keep:
        lifetime.remove_if_unused(lifetime.kept_folder(origin))
    with lifetime.claim(origin, Printing(), keep=keep) as root:
        lab = DisposableLab(copy_project(origin, root).project)
        starting.prepare(lab.cluster)
        compose = lab.cluster.compose
        with get_docker_services(
            shlex.join(compose.prefix),
            [str(path) for path in compose.files],
            compose.name,
            # Its own `up --build --wait` is beyond Compose 1, and the lab waits more exactly.
            docker_setup=[shlex.join(starting.UP)],
            docker_cleanup=[] if keep else ["down --volumes --remove-orphans --timeout 0"],
        ):
            starting.record_started(lab.cluster)
            lab.finish_starting()
            yield lab
