"""What the `lab` fixture is made of."""

import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pytest_docker.plugin import get_docker_services

from airflow_lab.airflow.outcome import Outcome
from airflow_lab.cluster import starting
from airflow_lab.drills.drill import Drills
from airflow_lab.drills.report import Ending, Report
from airflow_lab.errors import LabError
from airflow_lab.lab import Lab
from airflow_lab.project import config
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter
from airflow_lab.sandbox import lifetime, traffic
from airflow_lab.sandbox.copying import copy_project
from airflow_lab.sandbox.gateway import Event, Mark
from airflow_lab.sandbox.sandbox import Sandbox
from airflow_lab.taxi import example
from airflow_lab.testing.calls import Call


class Printing(Reporter):
    def say(self, message: str) -> None:
        print(message)


class DisposableLab(Lab):
    """The `lab` fixture: a `Lab` in a sandbox, which can also seed and drill."""

    def __init__(self, project: Project) -> None:
        super().__init__(project, Printing(), example.example_of(project))
        self.sandbox = Sandbox(self.cluster)
        self.drills = Drills(self)
        self._failed_logs: list[tuple[str, str]] = []
        self._test_began: Mark | None = None

    @property
    def calls(self) -> list[Call]:
        """The HTTP requests of this test that would have changed something, in order."""
        return [
            Call(event.method or "", event.url or "", event.body, event.caller.task, traffic.is_notice(event))
            for event in self._events()
            if event.kind in traffic.WRITES
        ]

    def open(self, *addresses: str) -> AbstractContextManager[None]:
        """Lets tasks really reach these hosts, inside a `with` block.

        Args:
            addresses: Each a name and a port, such as "replica.example.com:5432".
        """
        for address in addresses:
            config.require_address((), address, with_port=True)
        return self.sandbox.allowing(open=(*self.sandbox.policy.open, *map(config.split_address, addresses)))

    @contextmanager
    def record(self) -> Iterator[list[Path]]:
        """Inside a `with` block, each new read from a host with a `replies` folder goes out once and is saved.

        The list that it gives holds, after the block, the files to review.
        """
        saved: list[Path] = []
        with self.sandbox.allowing(recording=True):
            try:
                yield saved
            finally:
                saved += self.sandbox.gateway.save_recordings()

    def drill(self, *dag_ids: str, date: str | None = None, only: str | None = None, record: bool = False) -> Report:
        """Drills DAGs on a copy of this lab as it is now. The report is true when all pass.

        Args:
            dag_ids: The DAGs. With none, every DAG under [drills] in lab.toml, through every scenario.
            date: The logical date. By default the declared one, or else the latest that has never run.
            only: Scenarios, with commas between, or "default" or "all".
            record: Send each new read of the clean runs to its real host once, and save the reply.
        """
        report = self.drills.run(list(dag_ids), date, only, record=record)
        if report.ending is Ending.INTERRUPTED:
            print(f"{report.summary} The report is in {report.folder}.")
            raise KeyboardInterrupt
        return report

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

    def finish_starting(self) -> None:
        self.sandbox.open_gateway()
        super().finish_starting()

    def begin_test(self) -> None:
        """pytest calls this before each test, so that `calls` and a failure's report cover that test alone."""
        self._failed_logs, self._test_began = [], self.sandbox.gateway.mark()

    def report_sections(self) -> list[tuple[str, str]]:
        """Titles and texts for pytest to add to the report of a test that failed."""
        sections = self._failed_logs
        with suppress(LabError):
            if stopped := traffic.stopped(self.project, self._events()):
                sections = [("What the sandbox stopped", "\n".join(stopped.values())), *sections]
        return [(title, self.sandbox.mask(text)) for title, text in sections]

    def _events(self) -> list[Event]:
        return self.sandbox.gateway.events_since(self._test_began) if self._test_began else []


@contextmanager
def running(folder: Path, *, keep: bool = False) -> Iterator[DisposableLab]:
    """pytest-docker starts the cluster and, unless it is to be kept, removes it."""
    origin = Project.find(folder)
    if not keep:
        lifetime.remove_if_unused(lifetime.kept_folder(origin))
    with lifetime.claim(origin, Printing(), keep=keep) as root:
        lab = DisposableLab(copy_project(origin, root).project)
        lab.sandbox.write_seal()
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
            lab.begin_test()
            with lab.drills:
                yield lab
