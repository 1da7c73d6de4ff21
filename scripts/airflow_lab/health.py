"""Whether each service is doing its work. Airflow's own health endpoint lags by 30 s and omits workers."""

import time
from dataclasses import dataclass

from airflow_lab.database import DatabaseDown, Row
from airflow_lab.docker.compose import SERVICES
from airflow_lab.docker.engine import Container
from airflow_lab.errors import LabError
from airflow_lab.site import Site

# Seconds without a heartbeat that count as hung. The DAG processor pauses to run its first callback.
JOBS = {"scheduler": 15, "triggerer": 15, "dag-processor": 30}
SILENT_WORKER_SECONDS = 8
START_SECONDS = 240
KILLED = 137
HEARTBEATS = """
    SELECT hostname, start_date, extract(epoch FROM now() - latest_heartbeat)::float AS silence
    FROM job WHERE state = 'running' AND latest_heartbeat > now() - interval '1 day'
"""


@dataclass(frozen=True)
class Health:
    name: str
    problem: str | None
    container: Container | None = None


def of_containers(site: Site, containers: list[Container]) -> list[Health]:
    """What Docker alone can tell."""

    def problem(container: Container) -> str | None:
        finished = container.service not in SERVICES and (container.state, container.exit_code) == ("exited", 0)
        if container.running or finished:
            return None
        if container.state == "exited":
            return "killed" if container.exit_code == KILLED else f"exited with code {container.exit_code}"
        return container.state

    present = {container.service for container in containers}
    found = [Health(container.name, problem(container), container) for container in containers]
    found += [Health(service, "not started") for service in SERVICES if service not in present]
    workers = sum(container.service == "worker" for container in containers)
    if 0 < workers < site.settings.workers:
        found.append(Health("worker", f"only {workers} of {site.settings.workers} started"))
    return found


def survey(site: Site, containers: list[Container]) -> list[Health]:
    jobs: list[Row] | None = None
    if any(container.service == "postgres" and container.running for container in containers):
        try:
            jobs = site.metadata.rows(HEARTBEATS)
        except DatabaseDown:
            jobs = None

    def problem(container: Container) -> str | None:
        if container.service == "postgres" and jobs is None:
            return "not answering"
        if container.service == "api-server" and not site.api.answers():
            return "not answering"
        if container.service in JOBS:
            if jobs is None:
                return "waiting for postgres"
            own = [job for job in jobs if job["hostname"] == container.hostname]
            silence = min((job["silence"] for job in own if job["start_date"] >= container.started), default=None)
            if silence is None:
                return "starting"
            return f"silent for {silence:.0f} s" if silence > JOBS[container.service] else None
        if container.service == "worker":
            beat = site.home.shared / "workers" / container.hostname
            if not beat.exists() or (last := beat.stat().st_mtime) < container.started.timestamp():
                return "starting"
            return "not taking tasks" if time.time() - last > SILENT_WORKER_SECONDS else None
        return None

    return [
        Health(item.name, problem(item.container), item.container) if item.container and not item.problem else item
        for item in of_containers(site, containers)
    ]


def require_up(site: Site, *services: str) -> list[Container]:
    """Refuses to go on without these services, or without all of them. One worker is enough."""
    containers = site.containers()
    if not any(container.running for container in containers):
        raise LabError("The lab is not running. Start it with `make up`.")
    working = {container.service for container in containers if container.running}
    if down := [service for service in services or SERVICES if service not in working]:
        raise LabError(f"Down: {', '.join(down)}. `make heal` or `make up` brings every service back.")
    return containers


def with_log(site: Site, item: Health, what: str) -> LabError:
    log = site.redact(item.container.log(20)) if item.container else ""
    return LabError(f"{item.name} {what}. Its last log lines:\n{log}")


def wait_until_ready(site: Site, *, may_restart: bool = False) -> None:
    deadline = time.monotonic() + START_SECONDS
    containers = site.containers()
    restarts = {container.id: container.restarts for container in containers}
    next_look = time.monotonic() + 2
    while pending := [item for item in survey(site, containers) if item.problem]:
        for item in pending:
            if item.container is None:
                raise LabError(f"{item.name} is {item.problem}. Run `make up`.")
            # One restart is no death: some services exit once when Postgres has been away.
            looping = item.container.restarts > restarts.get(item.container.id, 0) + (3 if may_restart else 1)
            if item.container.state == "exited" or looping:
                raise with_log(site, item, "died while starting")
        if time.monotonic() > deadline:
            raise with_log(site, pending[0], f"was still {pending[0].problem} after {START_SECONDS} s")
        site.reporter.waiting(f"Waiting for {', '.join(item.name for item in pending)}")
        time.sleep(0.25)
        # Asking Docker costs CPU that the starting services need.
        if time.monotonic() > next_look:
            containers, next_look = site.containers(), time.monotonic() + 2
