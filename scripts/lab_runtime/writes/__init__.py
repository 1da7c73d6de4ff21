"""Lists a task's writes to files and to Airflow's stored state, and kills the task at a chosen one.

    task's process                        watcher's process
    task.py     starts the watcher        watcher.py  follows the task and all that it starts
    calls.py    makes writing calls stop  tracing.py  holds each such call, and reads it
    state.py    tells of Variables        files.py    turns calls into writes, without noise.py's
                                          journal.py  numbers and stores them, and claims the strike

The host's side is airflow_lab/stores/task_writes.py.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from lab_runtime.paths import SHARED

if TYPE_CHECKING:
    from contextlib import AbstractContextManager


def watch(
    dag_id: str, task_id: str, map_index: int | None, try_number: int, run_id: str, shared: Path = SHARED
) -> "AbstractContextManager[None]":
    """Journals the writes made inside the `with` block. Does nothing unless the host has switched watching on."""
    # Imported here, since the watcher also loads this file, and the task waits while it starts.
    from lab_runtime.writes.task import watching

    index = -1 if map_index is None else map_index
    return watching(
        shared, {"dag": dag_id, "task": task_id, "map_index": index, "try_number": try_number, "run": run_id}
    )
