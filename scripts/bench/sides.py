"""The two things that are timed, behind one interface."""

import secrets
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from airflow_lab.airflow.api import Api, dag_path
from airflow_lab.cluster import compose, engine, images, starting
from airflow_lab.cluster.database import Database
from airflow_lab.errors import LabError
from airflow_lab.lab import Lab
from airflow_lab.project import settings
from airflow_lab.project.access import container_user, open_to_containers
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter
from airflow_lab.sandbox import lifetime
from airflow_lab.sandbox.copying import copy_project
from airflow_lab.taxi import example
from airflow_lab.waiting import wait_until

HERE = Path(__file__).parent
DAYS = 31


def wait_for(what: str, condition: Callable[[], object], pause: float = 0.05) -> None:
    def holds() -> object:
        with suppress(LabError):
            return condition()
        return False

    if not wait_until(holds, seconds=900, pause=pause):
        raise LabError(f"Gave up waiting for {what}.")


class Side(ABC):
    """Both sides live in a sandbox's folder, with the same DAGs and the same seeded month."""

    api: Api
    metadata: Database

    def __init__(self, lab: Lab) -> None:
        self.project, self.name = lab.project, lab.cluster.identity.project

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def trigger(self, dag_id: str) -> None: ...

    @abstractmethod
    def backfill(self, dag_id: str) -> None: ...

    def submit(self, dag_id: str) -> str:
        body = {"logical_date": None, "drain_dag": True}
        return str(self.api.call("POST", dag_path(dag_id, "dagRuns"), body)["dag_run_id"])

    def wait(self, dag_id: str, pause: float = 0.05) -> None:
        with self.metadata.session() as cursor:

            def states() -> set[str]:
                cursor.execute("SELECT DISTINCT state FROM dag_run WHERE dag_id = %s", [dag_id])
                return {state for (state,) in cursor}

            wait_for(dag_id, lambda: not states() & {"queued", "running"}, pause)
            if states() != {"success"}:
                raise LabError(f"{dag_id} failed on {type(self).__name__}, so its time means nothing.")


class OurLab(Side):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.lab, self.api, self.metadata = lab, lab.api, lab.cluster.airflow_database
        starting.ensure_images(lab.cluster)

    def start(self) -> None:
        self.lab.up()

    def stop(self) -> None:
        self.lab.down()

    def trigger(self, dag_id: str) -> None:
        if not (outcome := self.lab.trigger(dag_id)):
            raise LabError(outcome.error)

    def backfill(self, dag_id: str) -> None:
        if not (outcome := self.lab.backfill(dag_id, "2024-01")):
            raise LabError(outcome.error)


class Stock(Side):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        root, password = self.project.root, secrets.token_hex(32)
        files = {"Dockerfile": (HERE / "stock.Dockerfile").read_bytes()}
        core = starting.ensure_images(lab.cluster).core
        image = images.tag("airflow-lab-stock", files | {"core": core.encode()})
        if not engine.has_image(image):
            images.build(image, "stock", files, {"CORE": core}, lab.reporter)
        for name in ("stock.yaml", "postgres.sh"):
            shutil.copyfile(HERE / name, root / name)
            (root / name).chmod(0o644)
        shutil.copyfile(HERE / "dags" / "bench_tutorial.py", self.project.dags / "bench_tutorial.py")
        open_to_containers(self.project)
        ports = settings.free_port(31000), settings.free_port(32000)
        values = (
            f"IMAGE={image} RUN_AS={container_user()} PASSWORD={password} API_PORT={ports[0]} POSTGRES_PORT={ports[1]}"
        )
        (root / "stock.env").write_text("\n".join(values.split()))
        self.api = Api(lambda: (ports[0], password))
        self.metadata, self.warehouse = (
            Database(ports[1], name, "airflow", password) for name in ("airflow", "warehouse")
        )

    def compose(self, *arguments: str) -> None:
        command = [*compose.program(), "--env-file", "stock.env", "-f", "stock.yaml", "-p", self.name, *arguments]
        result = subprocess.run(command, cwd=self.project.root, capture_output=True, text=True, timeout=900)
        if result.returncode:
            raise LabError(f"The baseline's Compose failed: {result.stderr[-1000:]}")

    def start(self) -> None:
        self.compose("up", "--detach")
        wait_for("the DAGs", lambda: self.api.call("GET", dag_path("three_tasks")), 0.25)
        if not self.warehouse.rows("SELECT 1 FROM pg_tables WHERE tablename = 'daily_zone'"):
            for migration in sorted(self.project.plugins.glob("taxi/migrations/*.sql")):
                self.warehouse.rows(migration.read_text())

    def stop(self) -> None:
        self.compose("down")

    def trigger(self, dag_id: str) -> None:
        self.submit(dag_id)
        self.wait(dag_id)

    def backfill(self, dag_id: str) -> None:
        january = {"from_date": "2024-01-01T00:00:00Z", "to_date": "2024-01-31T00:00:00Z"}
        self.api.call("POST", "/api/v2/backfills", {"dag_id": dag_id, "drain_dag": True, **january})
        self.wait(dag_id, 0.15)
        if len(self.metadata.rows("SELECT id FROM dag_run WHERE dag_id = %s", [dag_id])) != DAYS:
            raise LabError(f"The baseline did not make {DAYS} runs.")


AnySide = TypeVar("AnySide", bound=Side)


@contextmanager
def fresh(kind: Callable[[Lab], AnySide], origin: Project) -> Iterator[AnySide]:
    """Images built and data seeded, but no volume and no container yet."""
    with lifetime.claim(origin, Reporter()) as root:
        project = copy_project(origin, root).project
        # What is timed is a user's own lab, which has no seal.
        project.origin_note.unlink()
        (project.state / "seeded").touch()
        lab = Lab(project, Reporter(), example.example_of(project))
        shutil.copyfile(HERE / "dags" / "bench_probes.py", lab.project.dags / "bench_probes.py")
        example.seed(lab.cluster, "yellow", "2024-01", None, None, None, force=False)
        yield kind(lab)
