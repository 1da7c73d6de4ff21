"""Runs Compose on the lab's files.

Compose 1 and 2 read env files differently (quotes, `$`, CRLF), so neither sees .env. They get an env
file of plain generated values, and the user's settings in an override file, escaped.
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
from urllib.parse import quote

from airflow_lab.docker import engine
from airflow_lab.docker.images import Images
from airflow_lab.errors import LabError
from airflow_lab.home import Home, container_user, write_whole
from airflow_lab.identity import Identity
from airflow_lab.settings import Settings

AIRFLOW_SERVICES = ("api-server", "scheduler", "dag-processor", "triggerer", "worker")
SERVICES = ("postgres", "redis", "source", *AIRFLOW_SERVICES)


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


@dataclass(frozen=True)
class Compose:
    home: Home
    project: str

    @property
    def env_file(self) -> Path:
        return self.home.state / "compose.env"

    @property
    def generated(self) -> Path:
        return self.home.state / "compose.json"

    @property
    def files(self) -> list[Path]:
        override = self.home.compose / "compose.override.yaml"
        return [self.home.compose / "compose.yaml", self.generated, *([override] if override.exists() else [])]

    @property
    def prefix(self) -> list[str]:
        return [*program(), "--env-file", str(self.env_file)]

    def command(self, *arguments: str) -> list[str]:
        files = [word for path in self.files for word in ("-f", str(path))]
        return [*self.prefix, *files, "-p", self.project, *arguments]

    def run(self, *arguments: str) -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("COMPOSE_")}
        try:
            result = subprocess.run(
                self.command(*arguments),
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=900,
            )
        except subprocess.TimeoutExpired:
            raise LabError(f"Compose did not finish `{arguments[0]}` in 15 minutes. Restart Docker.") from None
        if result.returncode:
            raise LabError(f"Compose failed:\n{chr(10).join(result.stderr.strip().splitlines()[-8:])}")
        return result.stdout

    def fingerprint(self) -> str:
        """Changes whenever `compose up` may have something to do."""
        return digest(os.fsencode(self.home.root), *(path.read_bytes() for path in (self.env_file, *self.files)))

    def write(self, identity: Identity, settings: Settings, images: Images) -> None:
        values = {
            "CORE_IMAGE": images.core,
            "IMAGE": images.airflow,
            "USER": container_user(),
            "PORT": settings.port,
            "WAREHOUSE_PORT": settings.warehouse_port,
            "FERNET_KEY": identity.fernet_key,
            "JWT_SECRET": identity.password("jwt"),
            "API_SECRET": identity.password("api"),
            **{f"{role.upper()}_PASSWORD": identity.password(role) for role in ("postgres", "airflow", "redis")},
        }
        write_whole(self.env_file, "".join(f"AIRFLOW_LAB_{name}={value}\n" for name, value in values.items()))
        text = json.dumps({"services": self._services(settings)}, indent=1, ensure_ascii=False)
        write_whole(self.generated, text.replace("$", "$$"))

    def _services(self, settings: Settings) -> dict[str, Any]:
        def contents(folder: str) -> str:
            return digest(*(path.read_bytes() for path in sorted((self.home.compose / folder).glob("*.*"))))

        password = quote(settings.warehouse_password, safe="")
        shared = {"AIRFLOW_CONN_WAREHOUSE": f"postgresql://warehouse:{password}@postgres:5432/warehouse"}
        # The labels make Compose replace a container when the files that configure it have changed.
        services: dict[str, Any] = {
            name: {"environment": shared | settings.for_airflow, "labels": {"airflow-lab.config": contents("airflow")}}
            for name in AIRFLOW_SERVICES
        }
        services["scheduler"]["environment"].setdefault("AIRFLOW__CORE__PARALLELISM", str(settings.slots))
        services["worker"]["environment"].setdefault(
            "AIRFLOW__CELERY__WORKER_AUTOSCALE", f"{settings.slots_per_worker},1"
        )
        services["api-server"]["environment"]["LAB_PASSWORD"] = settings.password
        memory = settings.values["LAB_WORKER_MEMORY"].lower()
        services["worker"] |= {"scale": settings.workers, "mem_limit": memory, "memswap_limit": memory}
        services["postgres"] = {"environment": {"WAREHOUSE_PASSWORD": settings.warehouse_password}}
        services["source"] = {"labels": {"airflow-lab.config": contents("source")}}
        return services
