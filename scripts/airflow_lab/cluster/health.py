"""Whether each service is doing its work. Airflow's own health endpoint lags by 30 s and omits workers."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from airflow_lab.cluster import engine
from airflow_lab.cluster.database import DatabaseDown, Row
from airflow_lab.cluster.engine import Container, State
from airflow_lab.cluster.services import Cluster
from airflow_lab.cluster.wiring import SERVICES
from airflow_lab.errors import LabError
from airflow_lab.hints import command
from airflow_lab.waiting import Every, wait_until

# Seconds without a heartbeat that count as hung. The DAG processor pauses to run its first callback.
JOBS = {"scheduler": 15, "triggerer": 15, "dag-processor": 30}
SILENT_WORKER_SECONDS = 8
START_SECONDS = 240
KILLED_EXIT_CODE = 137


class Problem(StrEnum):
    """Each value is how the problem is shown. `{}` stands for the number that goes with it."""

    NOT_STARTED = "not started"
    TOO_FEW = "short of {} container(s)"
    KILLED = "killed"
    EXITED = "exited with code {}"
    PAUSED = "paused"
    RESTARTING = "restarting"
    STARTING = "starting"
    WAITING_FOR_POSTGRES = "waiting for postgres"
    NOT_ANSWERING = "not answering"
    SILENT = "silent for {} s"
    NOT_TAKING_TASKS = "not taking tasks"


@dataclass(frozen=True)
class Service:
    name: str
    container: Container | None
    problem: Problem | None = None
    number: int = 0

    @property
    def state(self) -> str:
        return self.problem.format(self.number) if self.problem else "up"


def of_container(container: Container) -> Service:
    problems = {State.CREATED: Problem.NOT_STARTED, State.PAUSED: Problem.PAUSED, State.RESTARTING: Problem.RESTARTING}
    # A project's own service may be a job that does its work and ends.
    finished = container.service not in SERVICES and (container.state, container.exit_code) == (State.EXITED, 0)
    if container.running or finished:
        return Service(container.name, container)
    ended = Problem.KILLED if container.exit_code == KILLED_EXIT_CODE else Problem.EXITED
    return Service(container.name, container, problems.get(container.state, ended), container.exit_code)


def of_containers(cluster: Cluster, containers: list[Container]) -> list[Service]:
    """What Docker alone can tell."""
    present = [container.service for container in containers]
    found = [of_container(container) for container in containers]
    found += [Service(name, None, Problem.NOT_STARTED) for name in cluster.services if name not in present]
    if 0 < (workers := present.count("worker")) < cluster.settings.workers:
        found.append(Service("worker", None, Problem.TOO_FEW, cluster.settings.workers - workers))
    return found


@dataclass(frozen=True)
class Health:
    cluster: Cluster
    heartbeats: Callable[[], list[Row]]
    """Airflow's running jobs, each with hostname, start_date and its seconds of silence."""
    api_answers: Callable[[], bool]

    def survey(self, containers: list[Container]) -> list[Service]:
        jobs: list[Row] | None = None
        if any(container.service == "postgres" and container.running for container in containers):
            with suppress(DatabaseDown):
                jobs = self.heartbeats()
        return [
            Service(item.name, item.container, *self._problem(item.container, jobs))
            if item.container and not item.problem
            else item
            for item in of_containers(self.cluster, containers)
        ]

    def _problem(self, container: Container, jobs: list[Row] | None) -> tuple[Problem | None, int]:
        if container.service == "postgres" and jobs is None:
            return Problem.NOT_ANSWERING, 0
        if container.service == "api-server" and not self.api_answers():
            return Problem.NOT_ANSWERING, 0
        if container.service in JOBS:
            if jobs is None:
                return Problem.WAITING_FOR_POSTGRES, 0
            own = [job for job in jobs if job["hostname"] == container.hostname]
            silence = min((job["silence"] for job in own if job["start_date"] >= container.started), default=None)
            if silence is None:
                return Problem.STARTING, 0
            if silence > JOBS[container.service]:
                return Problem.SILENT, round(silence)
        if container.service == "worker":
            beat = self.cluster.project.shared / "workers" / container.hostname
            if not beat.exists() or (last := beat.stat().st_mtime) < container.started.timestamp():
                return Problem.STARTING, 0
            if time.time() - last > SILENT_WORKER_SECONDS:
                return Problem.NOT_TAKING_TASKS, 0
        return None, 0

    def restart_hung(self) -> None:
        for item in self.survey(self.cluster.containers()):
            if item.container and item.problem in (Problem.SILENT, Problem.NOT_TAKING_TASKS):
                self.cluster.reporter.say(f"{item.name} is {item.state}; restarting it.")
                engine.docker("restart", "--time=0", item.container.id)

    def error_with_log(self, item: Service, what: str) -> LabError:
        log = self.cluster.redact(item.container.log(20)) if item.container else ""
        return LabError(f"{item.name} {what}. Its last log lines:\n{log}")

    def wait_until_ready(self, *, restarts_allowed: int = 1) -> None:
        """One restart is no death: some services exit once when Postgres has been away."""
        containers, pending = self.cluster.containers(), list[Service]()
        restarts = {container.id: container.restarts for container in containers}
        # Asking Docker costs CPU that the starting services need.
        ask_docker = Every(2)

        def ready() -> bool:
            nonlocal containers, pending
            if ask_docker.due():
                containers = self.cluster.containers()
            pending = [item for item in self.survey(containers) if item.problem]
            for item in pending:
                if item.container is None:
                    raise LabError(f"{item.name} is {item.state}. Run {command('up')}.")
                looping = item.container.restarts > restarts.get(item.container.id, 0) + restarts_allowed
                if item.container.state is State.EXITED or looping:
                    raise self.error_with_log(item, "died while starting")
            if pending:
                self.cluster.reporter.waiting(f"Waiting for {', '.join(item.name for item in pending)}")
            return not pending

        if not wait_until(ready, seconds=START_SECONDS, pause=0.25):
            raise self.error_with_log(pending[0], f"was still {pending[0].state} after {START_SECONDS} s")
