"""A store: something that a DAG writes to, and that a drill can save, restore, read and interrupt.

A new kind of store is one new file, and one line in catalogue.py. Scenarios and the checker know no store by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from airflow_lab.lab import Lab
from airflow_lab.stores.contents import Scratch, Snapshot


class Task(NamedTuple):
    dag: str
    task: str
    map_index: int = -1

    def __str__(self) -> str:
        return self.task if self.map_index < 0 else f"{self.task}[{self.map_index}]"


@dataclass(frozen=True)
class Try:
    """One try of a task that reached a worker."""

    task: Task
    run_id: str
    number: int
    state: str
    is_latest: bool
    started: datetime
    ended: datetime | None


class Way(StrEnum):
    """How a write can be made to fail."""

    CUT = "connection cut at"
    BEFORE = "killed just before"
    HALFWAY = "killed halfway through"
    LOST_REPLY = "reply lost to"


@dataclass(frozen=True)
class Write:
    """One change to a store."""

    store: "Store"
    time: datetime
    task: Task | None
    """None if nothing shows which task made it."""
    try_number: int | None
    kind: str
    """Such as INSERT, rename or POST."""
    target: str
    """The table, file, key or address."""
    ways: tuple[Way, ...]
    handle: Any = None
    """What the store needs to find this write again in another run."""
    creates: str | None = None
    removes: str | None = None
    """Names, as in a snapshot, of a file that this write brings into being or does away with."""

    def __str__(self) -> str:
        return f"{self.kind} {self.target}".strip()


@dataclass
class Seen:
    """What a store knows of a run that has just ended."""

    snapshot: Snapshot = field(default_factory=dict)
    writes: list[Write] = field(default_factory=list)
    not_judged: list[str] = field(default_factory=list)
    """Writes that were not compared, or that cannot be interrupted."""
    notices: list[str] = field(default_factory=list)
    calls: set[str] = field(default_factory=set)
    """The names in the snapshot that hold requests, and not stored data."""
    repeats_in_doubt: dict[str, str] = field(default_factory=dict)
    """Names whose extra rows may be the sandbox's doing and not the DAG's, each with the reason."""


HasFired = Callable[[], bool]


class Store(ABC):
    cursors: tuple[str, ...] = ()
    """Patterns for names that hold how far the last run got, and so depend on the order of dates."""

    @abstractmethod
    def copy_from(self, origin: Lab) -> list[str]:
        """Takes on what the user's lab holds. Returns whatever it had to leave behind."""

    @abstractmethod
    def save(self, checkpoint: str) -> None: ...

    @abstractmethod
    def restore(self, checkpoint: str) -> None:
        """Goes back to a saved state, and forgets the writes since."""

    @abstractmethod
    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        """The contents at a checkpoint."""

    @abstractmethod
    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        """The contents now, and the writes since the last restore."""

    @abstractmethod
    def fail_at(self, write: Write, way: Way) -> AbstractContextManager[HasFired]:
        """Makes the next run fail once at a write of the clean run."""

    def place(self, target: str, source: Path) -> bool:
        """Puts a drill's input file at `target`, if that names a place in this store. Says whether it did."""
        return False

    def renumber(self) -> None:  # noqa: B027
        """Starts the store's own counters at other values, to reveal what is derived from them."""
