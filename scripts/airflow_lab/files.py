"""Reading, replacing, mirroring and locking files."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter

LOCK_SECONDS = 3600


def read_text(path: Path) -> str:
    """A file that a user wrote, with or without a BOM, and with any line endings."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def write_whole(path: Path, text: str, mode: int = 0o600) -> None:
    """Replaces a file in one step, and only if its content changes."""
    if path.exists() and path.read_bytes() == text.encode():
        return
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    draft.touch(mode)
    draft.chmod(mode)
    draft.write_bytes(text.encode())
    draft.replace(path)


def is_bytecode(path: Path) -> bool:
    return path.name == "__pycache__"


def mirror(
    source: Path, target: Path, skip: Callable[[Path], bool] = is_bytecode, follow: Collection[Path] = ()
) -> None:
    """Makes the file or folder `target` equal to `source`, touching only what differs.

    Links are copied as links, except those in `follow`.
    `target` itself is never replaced, so a container that has it mounted sees the result.
    """
    if target.is_symlink():
        # Writing through it could change anything.
        target.unlink()
    if source.is_file():
        if signature(source.resolve()) != signature(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)
        return
    target.mkdir(parents=True, exist_ok=True)
    wanted = {path.name: path for path in source.glob("*") if not skip(path)}
    for old in target.iterdir():
        new = wanted.get(old.name)
        if new in follow:
            continue
        if is_folder(old):
            if not (new and is_folder(new)):
                shutil.rmtree(old)
        elif not new or signature(new) != signature(old):
            old.unlink()
    for name, path in wanted.items():
        copy = target / name
        if is_folder(path) or path in follow:
            mirror(path, copy, skip, follow)
        elif (path.is_symlink() or path.is_file()) and not os.path.lexists(copy):
            # A running task may move the file away meanwhile.
            with suppress(FileNotFoundError):
                shutil.copy2(path, copy, follow_symlinks=False)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def signature(path: Path) -> tuple[int, int, bool] | None:
    with suppress(FileNotFoundError):
        info = path.lstat()
        return info.st_size, info.st_mtime_ns, path.is_symlink()
    return None


def cache_folder() -> Path:
    """What this user's labs share."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "airflow-lab"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def turn(path: Path, what: str, reporter: Reporter) -> Iterator[None]:
    """Holds a lock that the system releases however the process ends. `what` is said if it has to wait."""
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
