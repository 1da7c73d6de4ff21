"""A lab's folder."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter

LOCK_SECONDS = 3600
# Containers run as the user. They must not run as root, so root's labs use this id, in root's group.
ROOT_STAND_IN = 50000


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls, start: Path) -> Self:
        for folder in (start.resolve(), *start.resolve().parents):
            if (folder / "compose" / "compose.yaml").is_file() and (folder / "plugins" / "lab_runtime").is_dir():
                return cls(folder)
        raise LabError(f"{start} is not inside a lab. Make one with `airflow-lab init DIR`.")

    @property
    def dags(self) -> Path:
        return self.root / "dags"

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def compose(self) -> Path:
        return self.root / "compose"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def env_file(self) -> Path:
        return self.root / ".env"

    @property
    def state(self) -> Path:
        return self.root / ".lab"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def shared(self) -> Path:
        """Faults, worker heartbeats and the last drill: what the host and the containers tell each other."""
        return self.state / "shared"

    @property
    def source(self) -> Path:
        return self.state / "source"

    @property
    def has_taxis(self) -> bool:
        return (self.plugins / "taxi").is_dir()

    def make_folders(self) -> None:
        """Before Docker does: it would make them as root."""
        self.state.mkdir(mode=0o700, exist_ok=True)
        shared = [self.shared / name for name in ("workers", "faults/armed", "faults/fired")]
        for folder in (self.dags, self.data, self.logs, self.source, *shared):
            folder.mkdir(parents=True, exist_ok=True)

    def open_to_containers(self) -> None:
        """Gives root's stand-in the access that any other user's containers have by being that user."""
        if os.getuid() != 0:
            return
        for top in (self.dags, self.plugins, self.compose, self.source):
            grant(top, 0o4)
        for top in (self.data, self.shared, self.root / "mounts"):
            grant(top, 0o6)
        # There can be very many logs, and they are the stand-in's own unless the folder was copied.
        grant(self.logs, 0o6, deep=any(path.stat().st_uid != ROOT_STAND_IN for path in self.logs.glob("*")))

    @contextmanager
    def lock(self, name: str, reporter: Reporter) -> Iterator[None]:
        self.state.mkdir(mode=0o700, exist_ok=True)
        with turn(self.state / f"{name}.lock", f"another command to finish ({name})", reporter):
            yield


@contextmanager
def turn(path: Path, what: str, reporter: Reporter) -> Iterator[None]:
    """Holds a lock that the system releases however the process ends."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        reporter.say(f"Waiting for {what}.")
        try:
            lock.acquire(timeout=LOCK_SECONDS)
        except Timeout:
            raise LabError(f"Waited an hour for {what}. Stop that command, then try again.") from None
    try:
        yield
    finally:
        lock.release()


def container_user() -> str:
    return f"{os.getuid() or ROOT_STAND_IN}:{os.getgid()}"


def cache_folder() -> Path:
    """What this user's labs share."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "airflow-lab"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def grant(top: Path, access: int, *, deep: bool = True) -> None:
    for path in (top.resolve(), *(top.rglob("*") if deep else ())):
        with suppress(FileNotFoundError):
            info = path.lstat()
            if stat.S_ISLNK(info.st_mode) or info.st_uid == ROOT_STAND_IN:
                continue
            bits = access | (0o1 if stat.S_ISDIR(info.st_mode) else 0)
            wanted = info.st_mode | (bits << 3 if info.st_gid == os.getgid() else bits)
            if wanted != info.st_mode:
                path.chmod(wanted)


def write_whole(path: Path, text: str, mode: int = 0o600) -> None:
    """Replaces a file in one step, and only if its content changes."""
    if path.exists() and path.read_bytes() == text.encode():
        return
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    draft.touch(mode)
    draft.chmod(mode)
    draft.write_bytes(text.encode())
    draft.replace(path)
