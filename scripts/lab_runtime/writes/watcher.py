"""The process that follows one task. It lives for as long as the task or any of its children does.

Whenever it ends, the kernel kills all that it follows. That is how it strikes, and why a task cannot outlive it.
"""

import json
import os
import sys
from pathlib import Path

from lab_runtime.paths import days_ahead
from lab_runtime.writes.files import Files, Struck
from lab_runtime.writes.journal import Journal
from lab_runtime.writes.noise import Noise
from lab_runtime.writes.tracing import Call, Tracer

# The task speaks to the watcher by trying to delete a path that begins so, and that cannot exist. That puts its
# words in order with its writes, and holds it until they are dealt with.
MESSAGE = "/proc/airflow-lab/"
READY = "ready"


class Watcher:
    def __init__(self, journal: Journal, tracer: Tracer, noise: Noise, days_ahead: int) -> None:
        self.journal = journal
        self.tracer = tracer
        self.files = Files(journal, noise, tracer.freeze, days_ahead)
        self.open_blocks = 0

    def run(self) -> None:
        try:
            for call in self.tracer.calls():
                self.notice(call)
        except Struck:
            self.tracer.freeze()
        except Exception as error:
            self.journal.files_not_watched(f"the watcher failed: {error!r}")
        finally:
            self.files.finish_all()

    def notice(self, call: Call) -> None:
        try:
            if call.action == "delete" and (text := call.text("path")).startswith(MESSAGE):
                self.hear(*json.loads(text.removeprefix(MESSAGE)))
            elif self.open_blocks:
                self.files.notice(call)
        except (OSError, OverflowError) as error:
            # Mostly a file or a process has vanished, or the call makes no sense and is about to fail.
            if isinstance(error, PermissionError) and str(error.filename).startswith("/proc/"):
                self.journal.files_not_watched("one of the task's programs forbids looking into it")

    def hear(self, word: str, *details: str) -> None:
        # What reaches a file after this is another write, so that the gap before it is tried too.
        self.files.finish_all()
        if word == "begin":
            self.open_blocks += 1
        elif word == "end":
            self.open_blocks -= 1
        elif "struck" in self.journal.add("state", *details):
            raise Struck


def main() -> None:
    task_process, shared, attempt = int(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3])
    # Leaves the task's children, so that a task which waits for them all, or kills them all, does not meet this one.
    if os.fork():
        os._exit(0)
    journal = Journal(shared, attempt)
    # The task answers once it has allowed this process to trace it.
    print(os.getpid(), flush=True)
    sys.stdin.readline()
    try:
        # The supervisor looks for the task's exit when its output closes, and if that is too early, a second later.
        # An exit shows only after the tracer has seen it, so this process holds the output open until then.
        tracer = Tracer(task_process, when_ended=lambda: os.close(sys.stderr.fileno()))
    except OSError as error:
        print(error, flush=True)
        return
    print(READY, flush=True)
    Watcher(journal, tracer, Noise(shared, task_process), days_ahead(shared)).run()
    os._exit(0)
