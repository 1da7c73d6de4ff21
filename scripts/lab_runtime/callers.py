"""Tells the sandbox's gateway which task a connection belongs to.

A task marks its own process by holding a small in-memory file open. The mark shows under /proc, needs no
folder, and ends with the process, however that dies. A helper process in each Airflow container answers the
gateway from /proc: a port leads to a socket, the socket to a process, and that process or a parent to a mark.

Outside a sandbox, `start`, `mark_task` and `in_callback` do nothing.
"""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

PORT = 61990
MARK = "lab-caller"
PR_SET_DUMPABLE = 4
TCP_CONNECTING = "02"

Facts = dict[str, Any]


def start() -> None:
    """Starts the helper. It is a process because Celery and Airflow fork, which is unsafe beside a thread."""
    if _sealed():
        os.posix_spawn(sys.executable, [sys.executable, "-I", "-S", __file__], {}, setsid=True)


def mark_task(dag: str, task: str, map_index: int, try_number: int) -> None:
    """Call this in the task's own process. The mark covers its child processes too."""
    if _sealed():
        _mark({"dag": dag, "task": task, "map_index": map_index, "try_number": try_number})


@contextmanager
def in_callback() -> Iterator[None]:
    """What this process and its children send meanwhile is a callback's."""
    if not _sealed():
        yield
        return
    descriptor = _mark({"in_callback": True})
    try:
        yield
    finally:
        os.close(descriptor)


def _sealed() -> bool:
    return bool(os.environ.get("LAB_SEALED"))


def _mark(facts: Facts) -> int:
    import ctypes

    # Airflow hides a task's entries under /proc from its neighbours, and so from the helper.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    descriptor = os.memfd_create(MARK)
    os.write(descriptor, json.dumps({"pid": os.getpid(), "order": time.monotonic_ns(), **facts}).encode())
    return descriptor


def _read(path: str) -> str:
    """Empty if the process has ended meanwhile."""
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def _processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _open_files(pid: int) -> dict[str, str]:
    found = {}
    with suppress(OSError):
        for entry in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found[entry.path] = os.readlink(entry.path)
    return found


def _own_marks(pid: int) -> Facts:
    texts = [_read(path) for path, target in _open_files(pid).items() if target.startswith(f"/memfd:{MARK}")]
    facts: Facts = {}
    for mark in sorted((json.loads(text) for text in texts if text), key=lambda mark: mark.pop("order")):
        # A forked child holds copies of its parent's marks.
        if mark.pop("pid") == pid:
            facts |= mark
    return facts


def _marks_with_parents(pid: int) -> Facts:
    facts: Facts = {}
    while pid and "task" not in facts:
        facts = _own_marks(pid) | facts
        after_name = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        pid = int(after_name[1]) if after_name else 0
    return facts


def _sockets(protocol: str) -> Iterator[tuple[int, str, int, str, str]]:
    """The local port, remote address, remote port, state and inode of each socket."""
    for table in (protocol, f"{protocol}6"):
        for line in _read(f"/proc/net/{table}").splitlines()[1:]:
            _, local, remote, state, *_, inode = line.split()[:10]
            address, _, port = remote.partition(":")
            # An IPv6 socket keeps an IPv4 address in its last four bytes.
            dotted = socket.inet_ntoa(int(address[-8:], 16).to_bytes(4, sys.byteorder))
            yield int(local.partition(":")[2], 16), dotted, int(port, 16), state, inode


def _holder(inode: str) -> Facts:
    for pid in _processes():
        if f"socket:[{inode}]" in _open_files(pid).values() and (facts := _marks_with_parents(pid)):
            return facts
    return {}


def owner(protocol: str, port: int, target: str) -> Facts:
    """The marks of whoever talks to the address `target` from this port."""
    for local, remote, _, _, inode in _sockets(protocol):
        if local == port and remote in (target, "0.0.0.0") and inode != "0":
            return _holder(inode)
    return {}


def connecting() -> list[Facts]:
    """The connections that still wait for their first answer."""
    return [
        {"address": remote, "port": port, "inode": inode, "caller": _holder(inode)}
        for _, remote, port, state, inode in _sockets("tcp")
        if state == TCP_CONNECTING
    ]


def marked() -> list[Facts]:
    """The tasks and callbacks whose process is alive."""
    return [facts for pid in _processes() if (facts := _own_marks(pid))]


def kill_task(task: Facts) -> None:
    """Ends a task's process and its children, as a lost machine would."""
    for pid in [pid for pid in _processes() if task.items() <= _marks_with_parents(pid).items()]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def has_default_route() -> bool:
    return any(line.split()[1] == "00000000" for line in _read("/proc/net/route").splitlines()[1:])


def _answer_for_ever() -> None:
    answers: dict[str, Any] = {
        each.__name__: each for each in (owner, connecting, marked, kill_task, has_default_route)
    }
    with socket.create_server(("", PORT), backlog=512) as server:
        while True:
            # One bad question must not end the helper.
            with suppress(OSError, ValueError, LookupError, TypeError), server.accept()[0] as connection:
                connection.settimeout(2)
                with connection.makefile("rb") as lines:
                    question, *arguments = json.loads(lines.readline())
                connection.sendall(json.dumps(answers[question](*arguments)).encode())


if __name__ == "__main__":
    _answer_for_ever()
