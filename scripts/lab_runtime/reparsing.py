"""Asks for the parses that the DAG processor would leave until its next round, five minutes away.

It does not watch the modules that DAG files import. And it forgets a save or a callback that comes while
it is parsing that same file. So each file is asked for until a parse of it has begun after the news.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from psycopg import Connection

from lab_runtime import metadata
from lab_runtime.paths import DAGS, PLUGINS

# Seconds after a change between which to ask. Before, the processor mostly gets there by itself.
# It gives up on a file after 50 s, so by the later time it has had two tries.
SOONEST, LATEST = 2, 120


def changes() -> dict[Path, float]:
    found = {}
    for path in (*DAGS.rglob("*.py"), *PLUGINS.rglob("*.py")):
        with suppress(OSError):
            found[path] = path.stat().st_ctime
    return found


class Reparser:
    def __init__(self, db: Connection[Any]) -> None:
        self._db = db
        self._next_look = 0.0

    def look(self, callbacks_sent: dict[str, float]) -> None:
        if (now := time.time()) < self._next_look:
            return
        self._next_look = now + SOONEST
        changed = changes()
        # The processor hears of a callback only once the scheduler has committed.
        callbacks = {file: sent + SOONEST for file, sent in callbacks_sent.items()}
        if now - max([*changed.values(), *callbacks.values()], default=0) > LATEST:
            return
        began = dict(self._db.execute(metadata.PARSES_BEGUN).fetchall())
        own = {file: changed.pop(DAGS / file, 0) for file in began}
        modules = max(changed.values(), default=0)
        owed = [
            file
            for file, parsed in began.items()
            for news in (own[file], modules, callbacks.get(file, 0))
            if (parsed or 0) < news and SOONEST < now - news < LATEST
        ]
        if owed:
            self._db.execute(metadata.REQUEST_PARSE, [owed])
