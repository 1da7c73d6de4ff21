"""Tells a task's own files from those that Airflow, Python and installers write around it."""

import os
import re
from pathlib import Path

NOISY_PATH = re.compile(
    r"""
      ^/(dev|proc|sys)/
    | /__pycache__/
    | /venv(-call)?[a-z0-9_]{8}/            # a virtualenv operator's environment, script and arguments
    | /venv-[0-9a-f]{8}(/|\.lock$)          # the same, when it is cached
    | /tmp[a-z0-9_]{8}\.sh$                 # BashOperator's copy of a script
    """,
    re.VERBOSE,
)
TEMPFILE_PROBE = re.compile(r"/tmp/[a-z0-9_]{8}")
INSTALLER = re.compile(
    r"(\S*/)?(uv (pip|venv|sync)|python[\d.]* (-\w )*(-m |\S*/)(pip[\d.]*|ensurepip|venv|virtualenv)) "
)


class Noise:
    def __init__(self, shared: Path, task_process: int) -> None:
        self.folders = tuple(f"{folder.resolve()}/" for folder in (shared, shared.with_name("logs")))
        self.task_process = task_process
        self.probes: set[str] = set()

    def notice_opening(self, path: str, flags: int) -> None:
        """Python's tempfile module tries /tmp out with one small file, in each new process."""
        if flags & os.O_EXCL and flags & os.O_NOFOLLOW and TEMPFILE_PROBE.fullmatch(path):
            self.probes.add(path)

    def is_at(self, path: str) -> bool:
        return path.startswith(self.folders) or path in self.probes or bool(NOISY_PATH.search(path))

    def comes_from(self, thread: int) -> bool:
        """Whether it belongs to an installer, or to something that an installer started."""
        while thread > 1 and not os.path.exists(f"/proc/{self.task_process}/task/{thread}"):
            command = Path(f"/proc/{thread}/cmdline").read_bytes().replace(b"\0", b" ")
            if INSTALLER.match(os.fsdecode(command)):
                return True
            # The parent comes second after the program's name, which is in brackets.
            thread = int(Path(f"/proc/{thread}/stat").read_bytes().rpartition(b")")[2].split()[1])
        return False
