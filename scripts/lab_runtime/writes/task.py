"""The task's side: starts the watcher, and tells it what it cannot see for itself."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from lab_runtime.writes import calls, state
from lab_runtime.writes.journal import Entry, Journal
from lab_runtime.writes.watcher import MESSAGE, READY

START_SECONDS = 30
# From <linux/prctl.h>.
SET_DUMPABLE, GET_DUMPABLE, SET_TRACER = 4, 3, 0x59616D61
PACKAGES = str(Path(__file__).parents[2])
WATCHER = f"import sys; sys.path.append({PACKAGES!r}); from lab_runtime.writes.watcher import main; main()"


class Watch:
    # A process can have only one tracer, so later `with` blocks share the first one's.
    current: ClassVar["Watch | None"] = None

    def __init__(self, shared: Path, attempt: Entry) -> None:
        self.open_blocks = 0
        # Only without a watcher does the task keep the journal itself.
        self.journal: Journal | None = None
        try:
            start_watcher(shared, attempt)
            calls.stop_at_writes()
        except OSError as error:
            self.journal = Journal(shared, attempt)
            self.journal.files_not_watched(f"the watcher could not start: {error}")
        state.before_each_write(self.state_write)

    def state_write(self, kind: str, key: str) -> None:
        if not self.open_blocks:
            return
        if self.journal is None:
            # The watcher reads no more than a path's length.
            tell_watcher("state", kind, key[:300])
        elif "struck" in self.journal.add("state", kind, key):
            die_with_children()


@contextmanager
def watching(shared: Path, attempt: Entry) -> Iterator[None]:
    if not is_switched_on(shared):
        yield
        return
    watch = Watch.current = Watch.current or Watch(shared, attempt)
    watch.open_blocks += 1
    tell_watcher("begin")
    try:
        yield
    finally:
        watch.open_blocks -= 1
        tell_watcher("end")


def is_switched_on(shared: Path) -> bool:
    try:
        return (shared / "writes" / "switch").read_text() == "on"
    except FileNotFoundError:
        return False


def start_watcher(shared: Path, attempt: Entry) -> None:
    """Returns once the watcher follows this process."""
    libc = ctypes.CDLL(None)
    was_dumpable = libc.prctl(GET_DUMPABLE, 0, 0, 0, 0)
    ours, theirs = socket.socketpair()
    ours.settimeout(START_SECONDS)
    with ours, ours.makefile() as answers:
        with theirs:
            # The watcher's clock must stay right when the task's is shifted. In a session of its
            # own it is spared the signals that are meant for the task.
            command = [sys.executable, "-I", "-S", "-c", WATCHER, str(os.getpid()), str(shared), json.dumps(attempt)]
            line = theirs.fileno()
            subprocess.run(command, stdin=line, stdout=line, env={"FAKETIME": "+0"}, start_new_session=True)
        answer = answers.readline().strip()
        if answer.isdigit():
            # Airflow closes a task's memory to other processes, and the names of its files are in there.
            libc.prctl(SET_DUMPABLE, 1, 0, 0, 0)
            libc.prctl(SET_TRACER, int(answer), 0, 0, 0)
            ours.sendall(b"\n")
            answer = answers.readline().strip()
        if answer != READY:
            libc.prctl(SET_DUMPABLE, was_dumpable, 0, 0, 0)
            raise OSError(answer or "see the task's log")


def tell_watcher(*words: str) -> None:
    with suppress(OSError):
        os.unlink(MESSAGE + json.dumps(words))


def die_with_children() -> None:
    import psutil

    children = psutil.Process().children(recursive=True)
    # All are stopped first, so that none can notice another's death and act on it.
    for blow in (signal.SIGSTOP, signal.SIGKILL):
        for child in children:
            with suppress(psutil.Error):
                child.send_signal(blow)
    os.kill(os.getpid(), signal.SIGKILL)
