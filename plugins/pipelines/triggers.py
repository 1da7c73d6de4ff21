"""Waits for files in the triggerer, where one process serves every waiting sensor."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from inbox.folder import scan

POLL_SECONDS = 1


class InboxTrigger(BaseTrigger):
    """Fires with the files that are ready, or with none at `until`, a Unix time."""

    def __init__(self, folder: str, pattern: str, quiet_seconds: float, limit: int, until: float) -> None:
        super().__init__()
        self.folder = folder
        self.pattern = pattern
        self.quiet_seconds = quiet_seconds
        self.limit = limit
        self.until = until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("folder", "pattern", "quiet_seconds", "limit", "until")
        return "pipelines.triggers.InboxTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            # Listing a folder blocks, and every other trigger shares this event loop.
            files = await asyncio.to_thread(scan, Path(self.folder), self.pattern, self.quiet_seconds)
            if files or time.time() >= self.until:
                yield TriggerEvent(files[: self.limit])
                return
            await asyncio.sleep(POLL_SECONDS)
