"""Keeps the log folder bounded in a lab that is left running."""

import os
import time
from contextlib import suppress
from pathlib import Path

LOGS = Path("/opt/airflow/logs")
KEPT_DAYS = 30
MOST_BYTES = 1024**3
EVERY_SECONDS = 3600


def prune(folder: Path, most_bytes: int = MOST_BYTES) -> None:
    logs = []
    for path in folder.rglob("*.log"):
        with suppress(OSError):
            info = path.stat()
            logs.append((info.st_mtime, info.st_blocks * 512, path))
    total = 0
    for written, size, path in sorted(logs, reverse=True):
        total += size
        if total > most_bytes or time.time() - written > KEPT_DAYS * 86400:
            with suppress(OSError):
                path.unlink()
                for parent in path.relative_to(folder).parents[:-1]:
                    os.rmdir(folder / parent)


def prune_for_ever() -> None:
    # Soon, since many labs never run for an hour; but not while the services are starting.
    time.sleep(60)
    while True:
        prune(LOGS)
        time.sleep(EVERY_SECONDS)
