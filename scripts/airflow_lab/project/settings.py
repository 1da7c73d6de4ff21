"""The project's .env file: what is secret or personal."""

import io
import re
import secrets
import socket
from dataclasses import dataclass

from dotenv.parser import Binding, parse_stream

from airflow_lab.errors import LabError
from airflow_lab.files import read_text, write_whole
from airflow_lab.project import bundled
from airflow_lab.project.folder import Project

USUAL_PORTS = {"LAB_PORT": 8080, "LAB_WAREHOUSE_PORT": 5432}
PASSWORDS = ("LAB_PASSWORD", "LAB_WAREHOUSE_PASSWORD")
DEFAULTS = {"LAB_WORKERS": "1", "LAB_RETRY_DELAY": "2", "LAB_WORKER_MEMORY": "4g"}
MOST_WORKERS = 8
SLOTS_PER_WORKER = 8
PORT = (r"[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]", "a port number")
FORMS = {
    "LAB_PORT": PORT,
    "LAB_WAREHOUSE_PORT": PORT,
    "LAB_WORKERS": (f"[1-{MOST_WORKERS}]", f"a number from 1 to {MOST_WORKERS}"),
    "LAB_RETRY_DELAY": (r"(\d+(\.\d+)?)?", "a number of seconds, or empty"),
    "LAB_WORKER_MEMORY": (r"(?i)[1-9]\d*[mg]b?", "a size such as 4g or 1500m"),
    "LAB_WAREHOUSE_PASSWORD": (r".+", "on one line"),
    "AIRFLOW__CELERY__WORKER_CONCURRENCY": (r"[1-9]\d*", "a whole number"),
}


@dataclass(frozen=True)
class Settings:
    values: dict[str, str]

    @property
    def port(self) -> int:
        return int(self.values["LAB_PORT"])

    @property
    def warehouse_port(self) -> int:
        return int(self.values["LAB_WAREHOUSE_PORT"])

    @property
    def password(self) -> str:
        return self.values["LAB_PASSWORD"]

    @property
    def warehouse_password(self) -> str:
        return self.values["LAB_WAREHOUSE_PASSWORD"]

    @property
    def workers(self) -> int:
        return int(self.values["LAB_WORKERS"])

    @property
    def slots(self) -> int:
        return self.workers * self.slots_per_worker

    @property
    def slots_per_worker(self) -> int:
        return int(self.values.get("AIRFLOW__CELERY__WORKER_CONCURRENCY", SLOTS_PER_WORKER))

    @property
    def for_airflow(self) -> dict[str, str]:
        """Everything but what only the host needs."""
        host_only = {*USUAL_PORTS, *PASSWORDS, "LAB_WORKERS", "LAB_WORKER_MEMORY"}
        return {name: value for name, value in self.values.items() if name not in host_only}


def lines(project: Project) -> list[Binding]:
    path = project.env_file if project.env_file.exists() else bundled.ENV_EXAMPLE
    parsed = list(parse_stream(io.StringIO(read_text(path))))
    for line in parsed:
        if line.error or (line.key and (line.value is None or not re.fullmatch(r"[\w.-]+", line.key))):
            written = line.original.string
            number = line.original.line + written[: -len(written.lstrip())].count("\n")
            raise LabError(f"Line {number} of {path} is not NAME=value. Look for a missing = or an unclosed quote.")
    return parsed


def update(project: Project, changes: dict[str, str]) -> None:
    """Changes values in place and leaves every other line as the user wrote it."""

    def assignment(name: str) -> str:
        value = changes[name]
        if not re.fullmatch(r"[\w:/.-]*", value):
            value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        return f"{name}={value}\n"

    old = lines(project)
    text = "".join(
        line.original.string[: -len(line.original.string.lstrip())] + assignment(line.key)
        if line.key and line.key in changes
        else line.original.string
        for line in old
    )
    if text and not text.endswith("\n"):
        text += "\n"
    present = {line.key for line in old}
    write_whole(project.env_file.resolve(), text + "".join(assignment(name) for name in changes if name not in present))


def written(project: Project) -> dict[str, str]:
    return {line.key: line.value or "" for line in lines(project) if line.key}


def complete(project: Project) -> Settings:
    """Writes whatever ports and passwords .env lacks. Returns its values, over those of [env] in lab.toml."""
    shared = project.config.environment
    values = (
        DEFAULTS | shared | {name: value for name, value in written(project).items() if value or name not in shared}
    )
    values |= {name: value for name, value in DEFAULTS.items() if not values[name] and name != "LAB_RETRY_DELAY"}
    missing = {name: str(free_port(usual)) for name, usual in USUAL_PORTS.items() if not values.get(name)}
    missing |= {name: secrets.token_hex(10) for name in PASSWORDS if not values.get(name)}
    values |= missing
    for name, (form, meaning) in FORMS.items():
        if name in values and not re.fullmatch(form, values[name]):
            shown = "" if name in PASSWORDS else f", not {values[name]!r}"
            raise LabError(f"{name} in .env must be {meaning}{shown}.")
    if values["LAB_PORT"] == values["LAB_WAREHOUSE_PORT"]:
        raise LabError("LAB_PORT and LAB_WAREHOUSE_PORT in .env must differ.")
    if missing:
        update(project, missing)
    elif project.env_file.stat().st_mode & 0o077:
        project.env_file.chmod(0o600)
    return Settings(values)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # Connections of a lab that has just stopped linger, and do not stand in Docker's way.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port(first: int) -> int:
    for port in range(first, min(first + 2000, 65536)):
        if is_free(port):
            return port
    raise LabError(f"No port from {first} on is free. Set another in .env.")
