"""What the sandbox tried to reach, in order. The host's `Event` documents the fields."""

import asyncio
import json
import os
import tempfile
import time
import traceback
import uuid
from collections.abc import Coroutine
from enum import StrEnum, auto
from typing import Any

PAGE_BYTES = 4 * 1024**2


class Kind(StrEnum):
    REPLAYED = auto()
    NO_REPLY = auto()
    RECORDED = auto()
    WRITE = auto()
    SERVICE_READ = auto()
    SERVICE_WRITE = auto()
    OBJECT_WRITE = auto()
    OPEN = auto()
    BLOCKED = auto()
    STRUCK = auto()
    # The gateway may have missed something, so the host must not trust the entries around this one.
    GAP = auto()


class Journal:
    def __init__(self) -> None:
        # Tells the host whether it still talks to the same process.
        self.boot = uuid.uuid4().hex
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._jobs: set[asyncio.Task[None]] = set()
        self._awaited: set[asyncio.Task[None]] = set()

    def add(self, kind: Kind, **facts: Any) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(json.dumps({"kind": kind, "time": time.time(), **facts}).encode() + b"\n")

    def end(self) -> int:
        return self._file.seek(0, os.SEEK_END)

    def page(self, position: int) -> tuple[list[Any], int]:
        """Some entries from this position on, and the position after them."""
        self._file.seek(position)
        return [json.loads(line) for line in self._file.readlines(PAGE_BYTES)], self._file.tell()

    def run(self, job: Coroutine[Any, Any, None], *, awaited: bool = False) -> asyncio.Task[None]:
        """Runs a job in the background. If it fails, that is a gap. `settle` waits for an `awaited` one."""
        task = asyncio.create_task(job)
        self._jobs.add(task)
        if awaited:
            self._awaited.add(task)
        task.add_done_callback(self._finished)
        return task

    async def settle(self) -> None:
        """Waits for entries that only lack their caller."""
        if self._awaited:
            await asyncio.wait(self._awaited)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._jobs.discard(task)
        self._awaited.discard(task)
        if not task.cancelled() and (error := task.exception()):
            traceback.print_exception(error)
            self.add(Kind.GAP, detail=f"it met an error of its own, {error!r}")
