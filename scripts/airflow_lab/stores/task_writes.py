"""A task's writes to files and to Airflow's stored state: lists them, and arms a strike at one.

lab_runtime/writes is the other side, inside the workers. Paths are as a container sees them.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from airflow_lab.files import write_whole

FOLDERS = ("journal", "armed", "fired")


@dataclass(frozen=True)
class TaskWrite:
    time: datetime
    """When it began, by the real clock."""
    dag: str
    task: str
    map_index: int
    """-1 for a task that is not mapped."""
    try_number: int
    run: str
    number: int
    """Its place among the writes of this try, from 1, over both stores."""
    store: Literal["files", "state"]
    kind: Literal["create", "write", "truncate", "rename", "delete", "set", "clear"]
    path: str
    """A file's path, or a key such as "Variable cursor"."""
    new_path: str | None = None
    size_before: int | None = None
    size_after: int | None = None
    written: int = 0
    """Bytes. More than the file grew by, if some were overwritten."""
    struck: Literal["before", "halfway"] | None = None
    """Where the task was killed. With "before", this write never happened."""

    @property
    def has_halfway(self) -> bool:
        return self.written > 1


@dataclass(frozen=True)
class Unwatched:
    """A try whose writes to files are missing from the journal, in part or in whole."""

    dag: str
    task: str
    map_index: int
    try_number: int
    run: str
    reason: str


class TaskWrites:
    def __init__(self, shared: Path) -> None:
        self._folder = shared / "writes"

    def switch_on(self) -> None:
        """For the tasks that start from now on."""
        self._switch("on")

    def switch_off(self) -> None:
        self._switch("off")

    def read(self) -> list[TaskWrite]:
        """Every task's writes, in order of time."""
        writes = []
        for lines in self._journals():
            # A file's write is journalled as it begins, and again with its final sizes.
            latest = {line["number"]: line for line in lines if "number" in line}
            for line in latest.values():
                line["time"] = datetime.fromtimestamp(line["time"], UTC)
                writes.append(TaskWrite(**line))
        return sorted(writes, key=lambda write: write.time)

    def unwatched(self) -> list[Unwatched]:
        found = (Unwatched(**line) for lines in self._journals() for line in lines if "reason" in line)
        return list(dict.fromkeys(found))

    def forget(self) -> None:
        """Call it between trials, while no task runs: a try that has the same ids would go on numbering."""
        for name in ("journal", "fired"):
            for path in (self._folder / name).glob("*"):
                path.unlink()

    @contextmanager
    def arm(self, write: TaskWrite, *, halfway: bool = False) -> Iterator[Callable[[], bool]]:
        """Kills the first try of that task, in any run, that reaches the write with this number.

        Watching must be on, and the strike armed before the task starts. Gives a function that says whether it fired.
        """
        if halfway and not write.has_halfway:
            raise ValueError(f"There is no halfway through this write: {write.kind} {write.path}")
        strike = {
            "dag": write.dag,
            "task": write.task,
            "map_index": write.map_index,
            "number": write.number,
            "after_bytes": write.written // 2 if halfway else None,
        }
        armed = self._folder / "armed" / f"{time.time_ns()}.json"
        write_whole(armed, json.dumps(strike), 0o644)
        try:
            yield (self._folder / "fired" / armed.name).exists
        finally:
            armed.unlink(missing_ok=True)

    def _switch(self, position: str) -> None:
        for name in FOLDERS:
            (self._folder / name).mkdir(parents=True, exist_ok=True)
            # Under root, the containers run as another user in root's group.
            (self._folder / name).chmod(0o775)
        # By content, since a container on Docker Desktop may go on seeing a file that was deleted.
        write_whole(self._folder / "switch", position, 0o644)

    def _journals(self) -> Iterator[list[dict[str, Any]]]:
        for path in sorted((self._folder / "journal").glob("*.jsonl")):
            # What follows the last line break is still being written.
            yield [json.loads(line) for line in path.read_text().split("\n")[:-1]]
