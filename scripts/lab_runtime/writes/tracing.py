"""Follows a process, its threads and its children with ptrace, as a debugger does.

A seccomp listener could also hold calls. But Ubuntu's kernels let only a tracer or an ancestor read the file names
in a child's memory, a signal would fail the call that waits, and a listener never learns what a call returned.
"""

import ctypes
import os
import signal
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress

from lab_runtime.writes.calls import LAYOUTS

# From <linux/ptrace.h>, <linux/wait.h> and <fcntl.h>. They are the same on every processor.
CONTINUE, UNTIL_RETURN, SEIZE, INTERRUPT, LISTEN, DESCRIBE_CALL = 7, 24, 0x4206, 0x4207, 0x4208, 0x420E
FILTER_EVENT, STOP_EVENT = 7, 128
MARK_RETURNS, FOLLOW_CHILDREN, REPORT_EXEC, REPORT_FILTER, KILL_IF_TRACER_DIES = 0x1, 0xE, 0x10, 0x80, 0x100000
OPTIONS = MARK_RETURNS | FOLLOW_CHILDREN | REPORT_EXEC | REPORT_FILTER | KILL_IF_TRACER_DIES
RETURNED = signal.SIGTRAP | 0x80
THREADS_TOO = 0x40000000
WORKING_FOLDER = -100
LONGEST_PATH = 4096

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = (ctypes.c_long,) * 4


def ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    if libc.ptrace(request, thread, address, data) < 0:
        raise OSError(ctypes.get_errno(), f"ptrace: {os.strerror(ctypes.get_errno())}")


def describe_call(thread: int) -> bytes:
    """A `struct ptrace_syscall_info`."""
    answer = ctypes.create_string_buffer(88)
    ptrace(DESCRIBE_CALL, thread, len(answer), ctypes.addressof(answer))
    return answer.raw


class Call:
    """A system call at which a thread is held: before it runs and, if `await_result` is set, again after."""

    def __init__(self, thread: int) -> None:
        *values, place = struct.unpack_from("6QI", describe_call(thread), 32)
        self.action, *names = LAYOUTS[place]
        self.arguments: dict[str, int] = dict(zip(names, values, strict=False))
        self.thread = thread
        self.await_result = False
        self.result: int | None = None

    def memory(self, argument: str, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self.arguments[argument])
        finally:
            os.close(memory)

    def text(self, argument: str) -> str:
        return os.fsdecode(self.memory(argument, LONGEST_PATH).partition(b"\0")[0])

    def link(self, argument: str) -> str:
        """The link in /proc to the file or folder that a descriptor stands for."""
        descriptor = ctypes.c_int(self.arguments.get(argument, WORKING_FOLDER)).value
        return f"/proc/{self.thread}/" + ("cwd" if descriptor == WORKING_FOLDER else f"fd/{descriptor}")

    def path(self, argument: str = "path", start: str = "folder") -> str:
        """In full, and with the links among its folders resolved, as /proc would give it."""
        path = self.text(argument)
        if not path.startswith("/"):
            path = os.path.join(os.readlink(self.link(start)), path)
        folder, name = os.path.split(path.rstrip("/"))
        return os.path.join(os.path.realpath(folder), name)


class Tracer:
    def __init__(self, process: int, when_ended: Callable[[], None]) -> None:
        self.process = process
        self.when_ended = when_ended
        self.threads: set[int] = set()
        self.awaited: dict[int, Call] = {}
        # A thread may start another meanwhile, so look until there is no new one.
        while new := {int(name) for name in os.listdir(f"/proc/{process}/task")} - self.threads:
            for thread in sorted(new, key=lambda thread: thread != process):
                try:
                    ptrace(SEIZE, thread, data=OPTIONS)
                except OSError:
                    # Any other thread has ended, or is followed already because its parent is.
                    if thread == process:
                        raise
            self.threads |= new

    def calls(self) -> Iterator[Call]:
        """Yields each held call, and lets it go on afterwards. Ends when the last process has."""
        while True:
            try:
                thread, status = os.waitpid(-1, THREADS_TOO)
            except ChildProcessError:
                return
            awaited = self.awaited.pop(thread, None)
            if not os.WIFSTOPPED(status):
                self.threads.discard(thread)
                if thread == self.process:
                    self.when_ended()
                continue
            self.threads.add(thread)
            event, received = status >> 16, os.WSTOPSIG(status)
            # A held thread can be killed at any moment.
            with suppress(ProcessLookupError):
                if event == FILTER_EVENT:
                    call = Call(thread)
                    yield call
                    if call.await_result:
                        self.awaited[thread] = call
                    ptrace(UNTIL_RETURN if call.await_result else CONTINUE, thread)
                elif awaited and received == RETURNED:
                    (awaited.result,) = struct.unpack_from("q", describe_call(thread), 24)
                    yield awaited
                    ptrace(CONTINUE, thread)
                elif event == STOP_EVENT and received != signal.SIGTRAP:
                    # Somebody paused the process, so it stays paused.
                    ptrace(LISTEN, thread)
                else:
                    ptrace(CONTINUE, thread, data=0 if event else received)

    def freeze(self) -> None:
        """Comes before a kill. Otherwise one process could notice another's death, and act on it."""
        for thread in self.threads:
            with suppress(OSError):
                ptrace(INTERRUPT, thread)
