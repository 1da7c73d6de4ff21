"""Turns held system calls into the journal's writes.

A call is judged before it runs, because a strike must come first. One that is bound to change nothing, such as
deleting a file that is not there, is left out.
"""

import os
import stat
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from lab_runtime.writes.journal import Entry, Journal
from lab_runtime.writes.noise import Noise
from lab_runtime.writes.tracing import Call

CREAT_FLAGS = os.O_CREAT | os.O_TRUNC


class Struck(BaseException):
    """The strike's point has come. Whoever catches this kills the task."""


class Files:
    def __init__(self, journal: Journal, noise: Noise, freeze: Callable[[], None], days_ahead: int) -> None:
        self.days_ahead = days_ahead
        self.journal = journal
        self.noise = noise
        self.freeze = freeze
        # All calls that fill a file are one write, until it is synced, opened again, renamed or deleted.
        self.filling: dict[str, Entry] = {}
        self.under_way: dict[int, Entry] = {}

    def notice(self, call: Call) -> None:
        if call.result is not None:
            return self.wrote(call, call.result)
        path = os.readlink(call.link("file")) if "file" in call.arguments else call.path()
        if call.action == "rename":
            return self.rename(call, path, call.path("new_path", "new_folder"))
        # Pipes and sockets have no path.
        if not path.startswith("/") or self.noise.is_at(path):
            return None
        if call.action == "write":
            return self.write(call, path)
        self.finish(path)
        if call.action == "open":
            self.open(call, os.path.realpath(path) if os.path.islink(path) else path)
        elif call.action == "link" and not os.path.lexists(path) and may_change_folder_of(path):
            self.add(call, "create", path)
        elif call.action == "truncate":
            self.truncate(call, path, call.arguments["size"])
        elif call.action == "delete" and is_file_or_link(path) and may_change_folder_of(path):
            self.add(call, "delete", path)
        return None

    def add(self, call: Call, kind: str, path: str, **details: Any) -> Entry | None:
        if self.noise.comes_from(call.thread):
            return None
        entry = self.journal.add("files", kind, path, **details)
        if "struck" in entry:
            raise Struck
        return entry

    def open(self, call: Call, path: str) -> None:
        if "flags_address" in call.arguments:
            flags = int.from_bytes(call.memory("flags_address", 8), sys.byteorder)
        else:
            flags = call.arguments.get("flags", CREAT_FLAGS)
        self.noise.notice_opening(path, flags)
        if self.noise.is_at(path):
            return
        if not os.path.exists(path):
            if flags & os.O_CREAT and may_change_folder_of(path):
                self.add(call, "create", path)
        elif flags & os.O_TRUNC and not flags & os.O_EXCL:
            self.truncate(call, path, 0)

    def truncate(self, call: Call, path: str, size: int) -> None:
        if os.path.isfile(path) and (before := os.path.getsize(path)) != size:
            self.add(call, "truncate", path, size_before=before, size_after=size)

    def rename(self, call: Call, path: str, new_path: str) -> None:
        if path == new_path or (self.noise.is_at(path) and self.noise.is_at(new_path)):
            return
        if os.path.lexists(path) and may_change_folder_of(path) and may_change_folder_of(new_path):
            self.finish(path)
            self.finish(new_path)
            self.add(call, "rename", path, new_path=new_path)

    def write(self, call: Call, path: str) -> None:
        entry = self.filling.get(path)
        if entry is None:
            file = os.stat(call.link("file"))
            # A file without a name is gone as soon as the task is.
            if not stat.S_ISREG(file.st_mode) or not file.st_nlink or not os.path.exists(path):
                return
            entry = self.add(call, "write", path, size_before=file.st_size, size_after=file.st_size, written=0)
            if entry is None:
                return
            self.filling[path] = entry
        self.under_way[call.thread] = entry
        call.await_result = True

    def wrote(self, call: Call, count: int) -> None:
        entry = self.under_way.pop(call.thread)
        if count <= 0:
            return
        if self.days_ahead:
            # The kernel stamps files by the real clock, so a task would take what it has just written for old.
            os.utime(call.link("file"), (time.time() + self.days_ahead * 86400,) * 2)
        size_before_call = entry["size_after"]
        entry["written"] += count
        entry["size_after"] = os.stat(call.link("file")).st_size
        allowed = self.journal.bytes_allowed(entry)
        if allowed is not None and entry["written"] >= allowed and self.journal.claim(entry):
            self.tear(call.link("file"), entry, max(size_before_call, entry["size_after"] - entry["written"] + allowed))
        if self.filling.get(entry["path"]) is not entry:
            # Another thread finished this write while the call was under way.
            self.journal.save(entry)

    def tear(self, file: str, entry: Entry, size: int) -> NoReturn:
        """Takes back the end of the call that passed the halfway mark, before the task learns that it returned."""
        self.freeze()
        size = min(size, entry["size_after"])
        # A copy of a read-only file is read-only from the start.
        mode = stat.S_IMODE(os.stat(file).st_mode)
        os.chmod(file, mode | stat.S_IWUSR)
        os.truncate(file, size)
        os.chmod(file, mode)
        entry.update(struck="halfway", written=entry["written"] - entry["size_after"] + size, size_after=size)
        self.journal.save(entry)
        raise Struck

    def finish(self, path: str) -> None:
        if entry := self.filling.pop(path, None):
            self.journal.save(entry)

    def finish_all(self) -> None:
        for path in list(self.filling):
            self.finish(path)


def may_change_folder_of(path: str) -> bool:
    return os.access(os.path.dirname(path), os.W_OK)


def is_file_or_link(path: str) -> bool:
    return os.path.isfile(path) or os.path.islink(path)
