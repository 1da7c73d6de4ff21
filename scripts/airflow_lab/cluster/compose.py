"""Runs Compose on the lab's files.

Compose 1 and 2 read env files differently (quotes, `$`, CRLF), so neither sees .env. They get an env
file of plain generated values, and the user's settings in a generated Compose file, escaped.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.project.folder import Project
from airflow_lab.project.mounts import compose_folder

# What Docker says when a port to publish is in use.
PORT_COMPLAINTS = ("already allocated", "already in use")


class PortTaken(LabError):
    """Another program listens on a port that the lab publishes."""


@cache
def program() -> tuple[str, ...]:
    if chosen := os.environ.get("AIRFLOW_LAB_COMPOSE"):
        return tuple(shlex.split(chosen))
    if engine.run("compose", "version").returncode == 0:
        return ("docker", "compose")
    if shutil.which("docker-compose"):
        return ("docker-compose",)
    raise LabError("Docker Compose is not installed. Install the docker-compose-plugin or docker-compose package.")


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def run(command: list[str]) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("COMPOSE_")}
    try:
        result = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
        )
    except subprocess.TimeoutExpired:
        raise LabError("Compose did not finish in 15 minutes. Restart Docker.") from None
    if result.returncode:
        kind = PortTaken if any(words in result.stderr for words in PORT_COMPLAINTS) else LabError
        raise kind("\n".join(["Compose failed:", *result.stderr.strip().splitlines()[-8:]]))
    return result.stdout


@dataclass(frozen=True)
class Compose:
    project: Project
    name: str

    @property
    def env_file(self) -> Path:
        return self.project.state / "compose.env"

    @property
    def generated(self) -> Path:
        return self.project.state / "compose.json"

    @property
    def files(self) -> list[Path]:
        additions = self.project.existing(self.project.config.compose)
        seal = [self.project.seal] if self.project.is_sandbox else []
        return [self.project.unpacked / "compose.yaml", self.generated, *additions, *seal]

    @property
    def prefix(self) -> list[str]:
        # The lab's own files have absolute paths only.
        folder = compose_folder(self.project)
        return [*program(), "--env-file", str(self.env_file), "--project-directory", str(folder)]

    def run(self, *arguments: str) -> str:
        files = [word for path in self.files for word in ("-f", str(path))]
        return run([*self.prefix, *files, "-p", self.name, *arguments])

    def fingerprint(self) -> str:
        """Changes whenever `compose up` may have something to do."""
        return digest(os.fsencode(self.project.root), *(path.read_bytes() for path in (self.env_file, *self.files)))

    def write(self, variables: dict[str, object], document: dict[str, Any]) -> None:
        write_whole(self.env_file, "".join(f"AIRFLOW_LAB_{name}={value}\n" for name, value in variables.items()))
        write_whole(self.generated, json.dumps(document, indent=1, ensure_ascii=False).replace("$", "$$"))
