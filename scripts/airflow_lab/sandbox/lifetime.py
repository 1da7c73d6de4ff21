"""Where sandboxes live, and how they are removed even after a command was killed."""

import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from airflow_lab.cluster import engine
from airflow_lab.files import cache_folder, turn
from airflow_lab.project import identity
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter


def folder() -> Path:
    path = cache_folder() / "disposable"
    path.mkdir(exist_ok=True)
    return path.resolve()


def kept_folder(origin: Project) -> Path:
    """The sandbox that `--keep-lab` leaves running for this project."""
    return folder() / f"kept-{identity.fresh(origin.root).project[-8:]}"


def destroy(root: Path) -> None:
    if known := identity.read(root):
        engine.remove_project(known.project)
    shutil.rmtree(root, ignore_errors=True)


def remove_if_unused(root: Path) -> None:
    """A command holds its sandbox's lock for as long as it lives."""
    lock = root.with_suffix(".lock")
    if root.exists():
        with suppress(Timeout), FileLock(lock, blocking=False):
            destroy(root)
            lock.unlink()


def sweep() -> None:
    """Removes the sandboxes of commands that were killed."""
    for root in folder().glob("tmp-*/"):
        remove_if_unused(root)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not leave half a sandbox behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def claim(origin: Project, reporter: Reporter, *, keep: bool = False) -> Iterator[Path]:
    """A folder for a sandbox, removed with its containers at the end. With `keep`, always the same, and kept."""
    sweep()
    root = kept_folder(origin) if keep else folder() / f"tmp-{secrets.token_hex(4)}"
    lock = root.with_suffix(".lock")
    with turn(lock, "another test run to finish with the kept lab", reporter):
        try:
            yield root
        finally:
            if not keep:
                with uninterrupted():
                    destroy(root)
                    lock.unlink()
