"""Arms the faults that lab_runtime/faults.py strikes."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.hints import option
from airflow_lab.project.config import Config
from airflow_lab.project.folder import Project

CHOICES = {"how": ("raise", "kill", "hang"), "when": ("before", "after")}
MOST_TIMES = 1000


@dataclass(frozen=True)
class Fault:
    dag: str
    task: str
    how: str = "raise"
    when: str = "before"
    map_index: int | None = None

    def require_usual(self) -> None:
        """Drills also use how="hold": the task waits until it is disarmed, then goes on."""
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise LabError(f"{option(name)} must be {' or '.join(choices)}, not {getattr(self, name)!r}.")


@dataclass(frozen=True)
class Armed:
    """Some strikes of one fault. As a context manager, it disarms what is left of them."""

    project: Project
    names: list[str]

    @property
    def fired(self) -> int:
        """How many of the strikes have hit a task."""
        return sum((folder(self.project, "fired") / name).exists() for name in self.names)

    def release(self) -> None:
        """Disarms what has not struck, and lets go of what is held."""
        for state in ("armed", "fired"):
            for name in self.names:
                (folder(self.project, state) / name).unlink(missing_ok=True)

    def __enter__(self) -> "Armed":
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.names:
            (folder(self.project, "armed") / name).unlink(missing_ok=True)


def folder(project: Project, state: str) -> Path:
    return project.shared / "faults" / state


def arm(project: Project, strikes: list[Fault]) -> Armed:
    if not 1 <= len(strikes) <= MOST_TIMES:
        raise LabError(f"{option('times')} must be from 1 to {MOST_TIMES}.")
    names = [f"{time.time_ns()}-{number:04}.json" for number in range(len(strikes))]
    for name, fault in zip(names, strikes, strict=True):
        write_whole(folder(project, "armed") / name, json.dumps(asdict(fault)), 0o644)
    return Armed(project, names)


@contextmanager
def stubbed(project: Project, config: Config) -> Iterator[None]:
    """Meanwhile, the tasks that lab.toml lists under `stub` succeed without running."""
    path = project.shared / "faults" / "stubs.json"
    write_whole(path, json.dumps({dag_id: drill.stub for dag_id, drill in config.drills.items()}), 0o644)
    try:
        yield
    finally:
        write_whole(path, "{}", 0o644)


def armed(project: Project) -> list[Fault]:
    found = []
    for path in sorted(folder(project, "armed").glob("*.json")):
        with suppress(FileNotFoundError):
            found.append(Fault(**json.loads(path.read_text())))
    return found


def disarm(project: Project) -> None:
    """Also ends a forced hang, which lasts while its file in fired/ does."""
    for state in ("armed", "fired"):
        for path in folder(project, state).glob("*.json"):
            path.unlink(missing_ok=True)
