"""The docker command."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from airflow_lab.errors import LabError

GIB = 1024**3
LEAST_MEMORY = 1.8 * GIB
LEAST_DISK_TO_RUN = 0.5 * GIB
LEAST_DISK_TO_BUILD = 3 * GIB


def run(*arguments: str, timeout: float = 120) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["docker", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except FileNotFoundError:
        raise LabError("Docker is not installed. Install Docker Engine or Docker Desktop, with Compose.") from None
    except subprocess.TimeoutExpired:
        raise LabError(f"`docker {arguments[0]}` gave no answer in {timeout:.0f} s. Restart Docker.") from None


def docker(*arguments: str, timeout: float = 120) -> str:
    result = run(*arguments, timeout=timeout)
    if result.returncode == 0:
        return result.stdout
    complaint = result.stderr.strip()
    if "permission denied" in complaint.lower() and "docker" in complaint.lower() and "connect" in complaint:
        raise LabError("You are not permitted to use Docker. Run `sudo usermod -aG docker $USER`, then log in again.")
    if "daemon running" in complaint or "daemon is running" in complaint or "error during connect" in complaint:
        raise LabError("Docker is not running. Start Docker Desktop, or run `sudo systemctl start docker`.")
    raise LabError(f"`docker {arguments[0]}` failed: {complaint}")


def each(action: str, ids: list[str]) -> None:
    """Acts on several containers at once."""
    with ThreadPoolExecutor(max(len(ids), 1)) as pool:
        list(pool.map(lambda container: docker(action, container), ids))


def has_image(name: str) -> bool:
    return bool(docker("images", "--quiet", name).strip())


def require_room(folder: Path, disk: float = LEAST_DISK_TO_RUN) -> None:
    memory, _, store = docker("info", "--format", "{{.MemTotal}} {{.DockerRootDir}}", timeout=30).strip().partition(" ")
    if 0 < int(memory) < LEAST_MEMORY:
        raise LabError(f"Docker has {int(memory) / GIB:.1f} GiB of memory and the lab needs 2. Give Docker more.")
    # Docker Desktop's store is inside its own machine, where it cannot be measured from here.
    for place, needed in ((folder, LEAST_DISK_TO_RUN), (Path(store), disk)):
        if place.exists() and (free := shutil.disk_usage(place).free) < needed:
            raise LabError(
                f"The disk that holds {place} has {free / GIB:.1f} GiB free and the lab needs "
                f"{needed / GIB:.1f}. Free some; `docker system df` shows what Docker holds."
            )


class State(StrEnum):
    """Docker's word for what a container is doing."""

    CREATED = "created"
    RUNNING = "running"
    PAUSED = "paused"
    RESTARTING = "restarting"
    REMOVING = "removing"
    EXITED = "exited"
    DEAD = "dead"

    @classmethod
    def _missing_(cls, value: object) -> "State":
        """Podman has further words for a container that is on its way out."""
        return cls.EXITED


@dataclass(frozen=True)
class Container:
    id: str
    service: str
    number: int
    hostname: str
    state: State
    exit_code: int
    restarts: int
    started: datetime
    ports: frozenset[int]

    @property
    def name(self) -> str:
        return f"{self.service}-{self.number}" if self.service == "worker" else self.service

    @property
    def running(self) -> bool:
        return self.state is State.RUNNING

    def log(self, lines: int) -> str:
        result = run("logs", "--tail", str(lines), self.id)
        return (result.stdout + result.stderr).replace("\r\n", "\n").rstrip()


def of_project(project: str) -> tuple[str, str]:
    """Compose 1 and 2 name things differently, but label them alike."""
    return "--filter", f"label=com.docker.compose.project={project}"


def containers(project: str) -> list[Container]:
    ids = docker("ps", "--all", "--quiet", *of_project(project), timeout=30).split()
    # A container may be removed between the two calls; inspect then lists the others.
    details = json.loads(run("container", "inspect", *ids).stdout or "[]") if ids else []
    found = [
        Container(
            id=item["Id"],
            service=labels["com.docker.compose.service"],
            number=int(labels.get("com.docker.compose.container-number", 1)),
            hostname=item["Config"]["Hostname"],
            state=State(item["State"]["Status"]),
            exit_code=item["State"]["ExitCode"],
            restarts=item["RestartCount"],
            started=datetime.fromisoformat(item["State"]["StartedAt"]),
            ports=frozenset(
                int(binding["HostPort"])
                for bindings in (item["NetworkSettings"]["Ports"] or {}).values()
                for binding in bindings or ()
            ),
        )
        for item in details
        if (labels := item["Config"]["Labels"]).get("com.docker.compose.oneoff") != "True"
    ]
    return sorted(found, key=lambda container: container.name)


def volumes(project: str) -> list[str]:
    return docker("volume", "ls", "--quiet", *of_project(project)).split()


def remove_project(project: str) -> None:
    if ids := docker("ps", "--all", "--quiet", *of_project(project)).split():
        docker("rm", "--force", "--volumes", *ids)
    if networks := docker("network", "ls", "--quiet", *of_project(project)).split():
        # The engine can miscount an empty network's endpoints, and then keeps it until its own restart.
        run("network", "rm", *networks)
    if names := volumes(project):
        docker("volume", "rm", *names)
