"""The project's .env file: what is secret or personal."""

import io
import itertools
import re
import secrets
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from airflow_lab.errors import LabError
from airflow_lab.files import read_text, write_whole
from airflow_lab.project import bundled
from airflow_lab.project.folder import Project

STAND_IN_PORTS = {"databases": "LAB_DATABASES_PORT", "s3": "LAB_S3_PORT", "mail": "LAB_MAIL_PORT"}
USUAL_PORTS = {
    "LAB_PORT": 8080,
    "LAB_WAREHOUSE_PORT": 5432,
    "LAB_DATABASES_PORT": 15432,
    "LAB_S3_PORT": 19000,
    "LAB_MAIL_PORT": 18025,
}
PASSWORDS = ("LAB_PASSWORD", "LAB_WAREHOUSE_PASSWORD")
DEFAULTS = {"LAB_WORKERS": "1", "LAB_RETRY_DELAY": "2", "LAB_WORKER_MEMORY": "4g"}
NOT_IGNORED = 1
MOST_WORKERS = 8
SLOTS_PER_WORKER = 8
PORT = (r"[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]", "a port number")
FORMS = {
    **dict.fromkeys(USUAL_PORTS, PORT),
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
        host_only = {*USUAL_PORTS, *PASSWORDS, "LAB_WORKERS", "LAB_WORKER_MEMORY", "LAB_REAL"}
        return {name: value for name, value in self.values.items() if name not in host_only}


def usual_ports(project: Project) -> dict[str, int]:
    """The settings for the ports that this lab publishes."""
    unused = {name for service, name in STAND_IN_PORTS.items() if service not in project.config.stand_in_services}
    return {name: port for name, port in USUAL_PORTS.items() if name not in unused}


def is_tracked(path: Path) -> bool:
    """Also true for a file that git does not ignore, and that the next `git add` would therefore take."""
    with suppress(FileNotFoundError):
        command = ["git", "check-ignore", "--quiet", path.name]
        return subprocess.run(command, cwd=path.parent, capture_output=True).returncode == NOT_IGNORED
    return False


def file_to_write(project: Project) -> Path:
    """Passwords must never land in a tracked file, so a project with such a .env gets another one for them."""
    return (
        project.private_env
        if project.private_env.exists() or is_tracked(project.env_file.resolve())
        else project.env_file
    )


def lines(path: Path) -> list[Binding]:
    parsed = list(parse_stream(io.StringIO(read_text(path) if path.exists() else "")))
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

    path = file_to_write(project)
    old = lines(path if path.exists() or path == project.private_env else bundled.ENV_EXAMPLE)
    text = "".join(
        line.original.string[: -len(line.original.string.lstrip())] + assignment(line.key)
        if line.key and line.key in changes
        else line.original.string
        for line in old
    )
    if text and not text.endswith("\n"):
        text += "\n"
    present = {line.key for line in old}
    write_whole(path.resolve(), text + "".join(assignment(name) for name in changes if name not in present))


def written(project: Project) -> dict[str, str]:
    return {
        line.key: line.value or ""
        for path in (project.env_file, project.private_env)
        for line in lines(path)
        if line.key
    }


def carried_names(project: Project) -> set[str]:
    """The names in .env that `carry` stands for. It may give a connection by its id."""
    carry = project.config.carry
    return {*carry, *(f"AIRFLOW_CONN_{name.upper()}" for name in carry)} - {"AIRFLOW_CONN_WAREHOUSE"}


def complete(project: Project) -> Settings:
    """Writes whatever ports and passwords .env lacks. Returns its values, over those of [env] in lab.toml."""
    shared = project.config.environment
    values = (
        DEFAULTS | shared | {name: value for name, value in written(project).items() if value or name not in shared}
    )
    values |= {name: value for name, value in DEFAULTS.items() if not values[name] and name != "LAB_RETRY_DELAY"}
    missing = {name: str(free_port(usual)) for name, usual in usual_ports(project).items() if not values.get(name)}
    missing |= {name: secrets.token_hex(10) for name in PASSWORDS if not values.get(name)}
    values |= missing
    for name, (form, meaning) in FORMS.items():
        if name in values and not re.fullmatch(form, values[name]):
            shown = "" if name in PASSWORDS else f", not {values[name]!r}"
            raise LabError(f"{name} in .env must be {meaning}{shown}.")
    for one, other in itertools.combinations(usual_ports(project), 2):
        if values[one] == values[other]:
            raise LabError(f"{one} and {other} in .env must differ.")
    if missing:
        update(project, missing)
    elif not project.private_env.exists() and project.env_file.exists() and project.env_file.stat().st_mode & 0o077:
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
