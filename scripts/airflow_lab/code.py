"""Makes the running lab see the code that is on disk now."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from airflow_lab import health
from airflow_lab.database import Cursor, Row, fetch
from airflow_lab.docker import engine
from airflow_lab.docker.compose import AIRFLOW_SERVICES
from airflow_lab.errors import BrokenDag, LabError, unknown
from airflow_lab.site import Site

PARSE_SECONDS = 600
PARSED = """
    SELECT dag_id, relative_fileloc AS file,
        extract(epoch FROM now() - last_parsed_time)::float + coalesce(last_parse_duration, 0) AS age
    FROM dag WHERE NOT is_stale AND NOT has_import_errors AND last_parsed_time IS NOT NULL
    UNION ALL
    SELECT NULL, filename, extract(epoch FROM now() - timestamp)::float FROM import_error
"""
DAG = """
    SELECT dag_id, is_paused, is_draining, max_active_runs, relative_fileloc,
        array(SELECT name FROM dag_tag WHERE dag_tag.dag_id = dag.dag_id) AS tags
    FROM dag WHERE dag_id = %s
"""


@dataclass(frozen=True)
class Dag:
    dag_id: str
    is_paused: bool
    is_draining: bool
    max_active_runs: int
    relative_fileloc: str
    tags: list[str]


def walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        # A folder changes when something in it is deleted or renamed.
        yield Path(folder)
        yield from (path for name in files if (path := Path(folder, name)).exists())


def changed_at(site: Site) -> float:
    """When anything that a DAG file may import or read last changed. ctime, as `cp -p` keeps mtime."""
    home = site.home
    return max(path.stat().st_ctime for path in (site.compose.generated, *walk(home.dags), *walk(home.plugins)))


def restart_for_plugins(site: Site, containers: list[engine.Container]) -> None:
    """Tasks import their code afresh. Triggers, and files that Airflow loads as plugins, stay in memory."""
    plugins = site.home.plugins
    libraries = {path.parent for path in plugins.glob("*/.airflowignore") if "*" in path.read_text().split()}
    libraries.discard(plugins / "lab_runtime")
    changes = {path: path.stat().st_ctime for path in walk(plugins) if path.suffix == ".py"}
    any_code = max(changes.values())
    plugin_code = max(when for path, when in changes.items() if libraries.isdisjoint(path.parents))
    stale = [
        container
        for container in containers
        if container.service in AIRFLOW_SERVICES
        and container.running
        and container.started.timestamp() < (any_code if container.service == "triggerer" else plugin_code)
    ]
    if not stale:
        return
    names = ", ".join(container.name for container in stale)
    if names != "triggerer" and site.metadata.rows("SELECT 1 FROM task_instance WHERE state = 'running' LIMIT 1"):
        site.reporter.say(f"plugins/ has changed, but tasks are running. Run `make up` later to restart {names}.")
        return
    site.reporter.say(f"plugins/ has changed: restarting {names}.")
    engine.each("restart", [container.id for container in stale])
    health.wait_until_ready(site)


class Parser:
    """Asks the DAG processor for files whose last parse began before the last change."""

    def __init__(self, site: Site, cursor: Cursor, containers: list[engine.Container]) -> None:
        self.site = site
        self.cursor = cursor
        self.processors = [container.id for container in containers if container.service == "dag-processor"]
        self.changed = changed_at(site)
        self.files = {
            path.relative_to(site.home.dags).as_posix() for path in walk(site.home.dags) if path.suffix == ".py"
        }

    def parsed(self) -> list[Row]:
        return [row for row in fetch(self.cursor, PARSED) if row["file"] in self.files]

    def fresh(self, key: str) -> set[str]:
        # The ages come from Postgres's clock, which under Docker Desktop is not the host's.
        since = time.time() - self.changed
        return {row[key] for row in self.parsed() if row["age"] < since and row[key]}

    def idle(self) -> bool:
        """A file that defines no DAG leaves no trace. It is done when no parsing process is left."""
        if fetch(self.cursor, "SELECT 1 FROM dag_priority_parsing_request LIMIT 1"):
            return False
        # A header, the init process and the manager.
        return all(len(engine.docker("top", one).splitlines()) <= 3 for one in self.processors)

    def parse(self, files: set[str], done: Callable[[], bool]) -> None:
        if done():
            return
        request = (self.site.home.plugins / "lab_runtime" / "request_parse.sql").read_text()
        self.cursor.execute(request, [sorted(files - self.fresh("file"))])
        started = next_look = time.monotonic()
        quiet = 0
        while not done() and quiet < 3:
            if time.monotonic() - started > PARSE_SECONDS:
                raise LabError(
                    f"The DAG files were not parsed in {PARSE_SECONDS} s. See `make logs SERVICE=dag-processor`."
                )
            self.site.reporter.waiting("Waiting for the DAG files to be parsed")
            time.sleep(0.03)
            if time.monotonic() > next_look + 0.4:
                quiet, next_look = quiet + 1 if self.idle() else 0, time.monotonic()
                if time.monotonic() - started > 5:
                    health.require_up(self.site, "dag-processor")

    def parse_all(self) -> None:
        marker = self.site.home.state / "parsed"
        state = repr((self.changed, sorted(self.files)))
        if not marker.exists() or marker.read_text() != state:
            gone = "SELECT 1 FROM import_error WHERE filename <> ALL(%s::text[])"
            self.parse(
                self.files,
                lambda: self.files <= self.fresh("file") and not fetch(self.cursor, gone, [list(self.files)]),
            )
            marker.write_text(state)


def refresh_all(site: Site, containers: list[engine.Container]) -> None:
    site.home.open_to_containers()
    restart_for_plugins(site, containers)
    with site.metadata.session() as cursor:
        Parser(site, cursor, containers).parse_all()


def current_dag(site: Site, containers: list[engine.Container], dag_id: str) -> Dag:
    """The DAG as its file defines it now."""
    site.home.open_to_containers()
    restart_for_plugins(site, containers)
    with site.metadata.session() as cursor:
        parser = Parser(site, cursor, containers)

        def found() -> bool:
            return dag_id in parser.fresh("dag_id")

        own = {row["relative_fileloc"] for row in fetch(cursor, DAG, [dag_id])} & parser.files
        if own:
            parser.parse(own, lambda: own <= parser.fresh("file"))
        if not found():
            parser.parse(parser.files, lambda: found() or parser.files <= parser.fresh("file"))
        if found():
            return Dag(**fetch(cursor, DAG, [dag_id])[0])
        errors = fetch(cursor, "SELECT filename, stacktrace FROM import_error ORDER BY 1")
        known = parser.fresh("dag_id")
    broken = [error for error in errors if error["filename"] in parser.files]
    suspects = [
        error
        for error in broken
        if error["filename"] in own or dag_id in (site.home.dags / error["filename"]).read_text(errors="replace")
    ]
    if suspects:
        raise BrokenDag("\n".join(map(describe_import_error, suspects)))
    names = ", ".join(f"dags/{error['filename']}" for error in broken)
    hint = (
        f"`make doctor` shows why {names} did not import."
        if broken
        else "`make doctor` names files that Airflow skips."
    )
    raise LabError(f"{unknown('DAG', dag_id, known)} {hint}")


def describe_import_error(error: Row) -> str:
    trace = re.sub(r'(?m)^  File "<frozen .*\n', "", error["stacktrace"]).replace("/opt/airflow/", "").rstrip()
    if "ModuleNotFoundError" in trace:
        trace += "\nIf that is a package or a provider, add it to compose/requirements.txt and run `make up`."
    return f"dags/{error['filename']} does not import:\n{trace}"
