"""Arms the faults that plugins/lab_runtime/faults.py strikes."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from airflow_lab.errors import LabError
from airflow_lab.home import Home, write_whole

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
                raise LabError(f"{name.upper()} must be {' or '.join(choices)}, not {getattr(self, name)!r}.")


@dataclass(frozen=True)
class Armed:
    """Some strikes of one fault. As a context manager, it disarms what is left of them."""

    home: Home
    names: list[str]

    @property
    def fired(self) -> int:
        return sum((folder(self.home, "fired") / name).exists() for name in self.names)

    def release(self) -> None:
        """Disarms what has not struck, and lets go of what is held."""
        for state in ("armed", "fired"):
            for name in self.names:
                (folder(self.home, state) / name).unlink(missing_ok=True)

    def __enter__(self) -> "Armed":
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.names:
            (folder(self.home, "armed") / name).unlink(missing_ok=True)


def folder(home: Home, state: str) -> Path:
    return home.shared / "faults" / state


def arm(home: Home, strikes: list[Fault]) -> Armed:
    if not 1 <= len(strikes) <= MOST_TIMES:
        raise LabError(f"TIMES must be from 1 to {MOST_TIMES}.")
    names = [f"{time.time_ns()}-{number:04}.json" for number in range(len(strikes))]
    for name, fault in zip(names, strikes, strict=True):
        write_whole(folder(home, "armed") / name, json.dumps(asdict(fault)), 0o644)
    return Armed(home, names)


def armed(home: Home) -> list[Fault]:
    found = []
    for path in sorted(folder(home, "armed").glob("*.json")):
        with suppress(FileNotFoundError):
            found.append(Fault(**json.loads(path.read_text())))
    return found


def disarm(home: Home) -> None:
    """Also ends a forced hang, which lasts while its file in fired/ does."""
    for state in ("armed", "fired"):
        for path in folder(home, state).glob("*.json"):
            path.unlink(missing_ok=True)
