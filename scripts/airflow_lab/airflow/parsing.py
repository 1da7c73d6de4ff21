"""Makes the running lab see the code that is on disk now."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.airflow import advice
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.cluster import engine
from airflow_lab.cluster.database import Row
from airflow_lab.cluster.engine import Container
from airflow_lab.cluster.health import Health
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import BrokenDag, LabError, unknown
from airflow_lab.hints import command
from airflow_lab.project.access import open_to_containers
from airflow_lab.project.folder import Project
from airflow_lab.project.mounts import AIRFLOW_HOME, AIRFLOW_SERVICES
from airflow_lab.waiting import Every, wait_until

PARSE_SECONDS = 600
IDLE_LOOKS = 3
CODE = (".py", ".sql", ".yml", ".yaml", ".json", ".toml", ".cfg", ".ini", ".txt", ".j2")


@dataclass(frozen=True)
class Dag:
    dag_id: str
    is_paused: bool
    is_draining: bool
    """A draining DAG finishes its runs, starts no new ones, and then pauses."""
    is_stale: bool
    max_active_runs: int
    file: str
    """Relative to the DAG folder."""
    tags: list[str]

    @property
    def is_off(self) -> bool:
        return self.is_paused or self.is_draining


def walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        # A folder changes when something in it is deleted or renamed.
        yield Path(folder)
        yield from (path for name in files if (path := Path(folder, name)).exists())


def code_in_folders(project: Project) -> Iterator[Path]:
    """What a DAG file may import or read there. Data files are left out, since tasks write those all the time."""
    return (path for folder in project.folders for path in walk(folder) if path.suffix in CODE)


class Parse:
    """One wait for the DAG processor. A parse is fresh if it began after the last change to the project's code."""

    def __init__(self, cluster: Cluster, metadata: Metadata, containers: list[Container]) -> None:
        project = cluster.project
        self.cluster = cluster
        self.metadata = metadata
        self.processors = [container.id for container in containers if container.service == "dag-processor"]
        inputs = (cluster.compose.generated, *walk(project.dags), *walk(project.plugins), *code_in_folders(project))
        # ctime, because `cp -p` keeps mtime.
        self.changed = max(path.stat().st_ctime for path in inputs)
        self.files = {path.relative_to(project.dags).as_posix() for path in walk(project.dags) if path.suffix == ".py"}

    def fresh(self, key: str) -> set[str]:
        """The `dag_id` or the `file` of everything that was parsed since the last change."""
        since = time.time() - self.changed
        parsed = self.metadata.query("parsed_files")
        return {row[key] for row in parsed if row["file"] in self.files and row["age"] < since and row[key]}

    def processor_is_idle(self) -> bool:
        if self.metadata.query("a_waiting_parse_request"):
            return False
        # A header, the init process, the manager, and in a sandbox the process that answers the gateway.
        idle = 4 if self.cluster.project.is_sandbox else 3
        return all(len(engine.docker("top", one).splitlines()) <= idle for one in self.processors)

    def request(self, files: set[str], done: Callable[[], bool]) -> None:
        """A file that defines no DAG leaves no trace, so this also ends when the processor stays idle."""
        if done():
            return
        self.metadata.query("request_parse", files=sorted(files - self.fresh("file")))
        idle_looks, ask_if_idle, ask_if_up = 0, Every(0.4), Every(5)

        def ended() -> bool:
            nonlocal idle_looks
            self.cluster.reporter.waiting("Waiting for the DAG files to be parsed")
            if ask_if_idle.due():
                idle_looks = idle_looks + 1 if self.processor_is_idle() else 0
            if ask_if_up.due():
                self.cluster.require_up("dag-processor")
            return done() or idle_looks >= IDLE_LOOKS

        if not wait_until(ended, seconds=PARSE_SECONDS, pause=0.03):
            logs = command("logs", service="dag-processor")
            raise LabError(f"The DAG files were not parsed in {PARSE_SECONDS} s. See {logs}.")

    def all_files(self) -> None:
        def done() -> bool:
            errors_of_deleted_files = {row["filename"] for row in self.metadata.query("import_errors")} - self.files
            return self.files <= self.fresh("file") and not errors_of_deleted_files

        marker, state = self.cluster.project.state / "parsed", repr((self.changed, sorted(self.files)))
        if not marker.exists() or marker.read_text() != state:
            self.request(self.files, done)
            marker.write_text(state)

    def one_dag(self, dag_id: str) -> Dag:
        def found() -> bool:
            return dag_id in self.fresh("dag_id")

        if own := {row["file"] for row in self.metadata.query("dag", dag=dag_id)} & self.files:
            self.request(own, lambda: own <= self.fresh("file"))
        if not found():
            self.request(self.files, lambda: found() or self.files <= self.fresh("file"))
        if not found():
            raise self.why_missing(dag_id, own)
        return Dag(**self.metadata.query("dag", dag=dag_id)[0])

    def why_missing(self, dag_id: str, own_files: set[str]) -> LabError:
        project = self.cluster.project
        broken = [error for error in self.metadata.query("import_errors") if error["filename"] in self.files]
        suspects = [
            describe_import_error(project, error)
            for error in broken
            if error["filename"] in own_files or dag_id.encode() in (project.dags / error["filename"]).read_bytes()
        ]
        if suspects:
            return BrokenDag("\n".join(suspects))
        names = ", ".join(project.name_of(project.dags / error["filename"]) for error in broken)
        hint = f"shows why {names} did not import" if broken else "names files that Airflow skips"
        return LabError(f"{unknown('DAG', dag_id, self.fresh('dag_id'))} {command('doctor')} {hint}.")


@dataclass(frozen=True)
class Parser:
    cluster: Cluster
    health: Health
    metadata: Metadata

    def mark_changed(self) -> None:
        """Has the next refresh parse every file again, for a change that shows in none of them."""
        self.cluster.compose.generated.touch()

    def refresh_all(self, containers: list[Container]) -> None:
        """Has every changed file parsed, and restarts services that hold a changed plugin."""
        self._restart_for_plugins(containers)
        with self.metadata.connected() as metadata:
            Parse(self.cluster, metadata, containers).all_files()

    def refresh(self, dag_id: str, containers: list[Container]) -> Dag:
        """The same for one DAG, which it returns as its file now defines it."""
        self._restart_for_plugins(containers)
        with self.metadata.connected() as metadata:
            return Parse(self.cluster, metadata, containers).one_dag(dag_id)

    def _restart_for_plugins(self, containers: list[Container]) -> None:
        """Tasks import their code afresh. Triggers, and files that Airflow loads as plugins, stay in memory."""
        project, say = self.cluster.project, self.cluster.reporter.say
        open_to_containers(project)
        ignore_files = project.plugins.glob("*/.airflowignore")
        only_imported = {path.parent for path in ignore_files if b"*" in path.read_bytes().split()}
        only_imported |= set(project.folders)
        files = (*walk(project.plugins), *walk(project.local_settings), *code_in_folders(project))
        changes = {path: path.stat().st_ctime for path in files if path.suffix == ".py"}
        plugin_changes = {path: when for path, when in changes.items() if only_imported.isdisjoint(path.parents)}
        stale: dict[Container, Path] = {
            container: path
            for container in containers
            if container.service in AIRFLOW_SERVICES and container.running
            for path, when in (changes if container.service == "triggerer" else plugin_changes).items()
            if container.started.timestamp() < when
        }
        if not stale:
            return
        names, changed = ", ".join(one.name for one in stale), project.name_of(next(iter(stale.values())))
        if any(one.service != "triggerer" for one in stale) and self.metadata.query("a_running_task"):
            say(f"{changed} has changed, but tasks are running. Run {command('up')} later to restart {names}.")
            return
        say(f"{changed} has changed: restarting {names}.")
        engine.each("restart", [container.id for container in stale])
        self.health.wait_until_ready()


def describe_import_error(project: Project, error: Row) -> str:
    trace = re.sub(r'(?m)^  File "<frozen .*\n', "", error["stacktrace"]).replace(f"{AIRFLOW_HOME}/", "").rstrip()
    if "ModuleNotFoundError" in trace:
        trace += f"\nIf that is a package or a provider, {project.how_to_add_a_package} and run {command('up')}."
    if fix := advice.for_error(project, trace):
        trace += f"\n{fix}"
    return f"{project.name_of(project.dags / error['filename'])} does not import:\n{trace}"
