"""Asks for the parses that the DAG processor would leave until its next round, five minutes away.

It does not watch the modules that DAG files import. And it forgets a save or a callback that comes while
it is parsing that same file. So each file is asked for until a parse of it has begun after the news.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from psycopg import Connection

from lab_runtime.paths import DAGS, PLUGINS

# The processor mostly gets there by itself in the first seconds, and gives up on a file after 50.
SOONEST, LATEST = 2, 120
FILES = """
    SELECT relative_fileloc, min(extract(epoch FROM last_parsed_time) - coalesce(last_parse_duration, 0))::float
    FROM dag WHERE bundle_name = 'dags-folder' AND NOT is_stale AND NOT has_import_errors GROUP BY 1
    UNION ALL
    SELECT filename, extract(epoch FROM timestamp)::float FROM import_error WHERE bundle_name = 'dags-folder'
"""
REQUEST = (Path(__file__).parent / "request_parse.sql").read_bytes()


def changes() -> dict[Path, float]:
    found = {}
    for path in (*DAGS.rglob("*.py"), *PLUGINS.rglob("*.py")):
        with suppress(OSError):
            found[path] = path.stat().st_ctime
    return found


class Reparser:
    def __init__(self, db: Connection[Any]) -> None:
        self._db = db
        self._callbacks: dict[str, float] = {}
        self._next_look = 0.0

    def note_callback(self, file: str) -> None:
        # The processor hears of it only once the scheduler has committed.
        self._callbacks[file] = time.time() + SOONEST

    def look(self) -> None:
        if (now := time.time()) < self._next_look:
            return
        self._next_look = now + SOONEST
        changed = changes()
        if now - max(*changed.values(), *self._callbacks.values()) > LATEST:
            return
        began = dict(self._db.execute(FILES).fetchall())
        own = {file: changed.pop(DAGS / file, 0) for file in began}
        modules = max(changed.values())
        owed = [
            file
            for file, parsed in began.items()
            for news in (own[file], modules, self._callbacks.get(file, 0))
            if (parsed or 0) < news and SOONEST < now - news < LATEST
        ]
        if owed:
            self._db.execute(REQUEST, [owed])
