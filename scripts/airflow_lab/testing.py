"""What the `lab` fixture is made of."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_docker.plugin import get_docker_services

from airflow_lab import cluster, disposable
from airflow_lab.drills.drill import drill
from airflow_lab.drills.report import Report
from airflow_lab.home import Home
from airflow_lab.lab import Lab
from airflow_lab.mirroring import mirror
from airflow_lab.reporting import Reporter
from airflow_lab.runs.outcome import Outcome


class DisposableLab(Lab):
    """A `Lab` that can also drill, and that remembers failed tasks' logs for the test report."""

    def __init__(self, home: Home, reporter: Reporter) -> None:
        super().__init__(home, reporter)
        self._failed_logs: list[tuple[str, str]] = []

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
        logs, self._failed_logs = self._failed_logs, []
        return logs

    def drill(self, *dag_ids: str, date: str | None = None, only: str | None = None) -> Report:
        """Drills DAGs on a copy of this lab as it is now. The report is true when all pass."""
        return drill(self, list(dag_ids), date, only)


class Printing(Reporter):
    def say(self, message: str) -> None:
        print(message)


@contextmanager
def running(project: Path, *, keep: bool = False) -> Iterator[DisposableLab]:
    origin = Home.find(project)
    if not keep:
        disposable.remove_kept(origin)
    with disposable.create(origin, Printing(), DisposableLab, keep=keep) as lab:
        # Where dags/drills.toml finds its files.
        mirror(origin.root / "samples", lab.home.root / "samples")
        cluster.prepare(lab)
        compose = lab.compose
        # pytest-docker's own `up --build --wait` is beyond Compose 1, and `lab.up` waits more exactly.
        with get_docker_services(
            shlex.join(compose.prefix),
            [str(path) for path in compose.files],
            compose.project,
            docker_setup=["up --detach --remove-orphans"],
            # The disposable lab removes itself, also when the set-up has failed.
            docker_cleanup=[],
        ):
            cluster.record_started(lab)
            lab.up()
            yield lab
