"""A throwaway lab: the user's code in a folder, Compose project, ports and volumes of its own."""

import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import yaml
from filelock import FileLock, Timeout

from airflow_lab import declarations, identity, settings
from airflow_lab.carrying import OVERRIDE, OWN, carried_override, carried_settings
from airflow_lab.docker import engine
from airflow_lab.home import Home, cache_folder, turn
from airflow_lab.lab import Lab
from airflow_lab.mirroring import mirror
from airflow_lab.reporting import Reporter

AnyLab = TypeVar("AnyLab", bound=Lab)


def folder() -> Path:
    path = cache_folder() / "disposable"
    path.mkdir(exist_ok=True)
    return path


def copy_code(origin: Home, home: Home) -> None:
    """Also brings a kept lab up to date. Folders stay in place, since running containers have them mounted."""
    for name in ("dags", "plugins", "compose"):
        mirror(origin.root / name, home.root / name)
    carry = declarations.read(origin).carry
    if (home.compose / OVERRIDE).exists():
        (home.compose / OVERRIDE).unlink()
        (home.compose / OVERRIDE).write_text(yaml.safe_dump(carried_override(origin, home, whole=OVERRIDE in carry)))
    ours = {line.key: line.value or "" for line in settings.lines(home) if line.key and line.key in OWN}
    # Away from the usual ports, which the user's own lab may want while this one runs.
    first = settings.free_port(20000 + secrets.randbelow(10000))
    ports = {"LAB_PORT": str(first), "LAB_WAREHOUSE_PORT": str(settings.free_port(first + 1))}
    home.env_file.unlink(missing_ok=True)
    settings.update(home, ports | ours | carried_settings(origin, carry)[0])


def destroy(root: Path) -> None:
    if known := identity.read(Home(root)):
        engine.remove_project(known.project)
    shutil.rmtree(root, ignore_errors=True)


def sweep() -> None:
    """Removes the labs of commands that were killed. A live command holds its lab's lock."""
    for root in folder().glob("tmp-*/"):
        lock = root.with_suffix(".lock")
        with suppress(Timeout), FileLock(lock, blocking=False):
            destroy(root)
            lock.unlink()


def remove_kept(origin: Home) -> None:
    """Removes the lab that `--keep-lab` left running, unless a test run is using it."""
    root = folder() / kept_name(origin)
    with suppress(Timeout), FileLock(root.with_suffix(".lock"), blocking=False):
        destroy(root)


def kept_name(origin: Home) -> str:
    return f"kept-{identity.fresh(origin).project[-8:]}"


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not leave half a lab behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def create(origin: Home, reporter: Reporter, kind: type[AnyLab], *, keep: bool = False) -> Iterator[AnyLab]:
    """A lab that is ready for `up`, with nothing seeded. With `keep`, the same one each time, left running."""
    sweep()
    root = folder() / (kept_name(origin) if keep else f"tmp-{secrets.token_hex(4)}")
    lock = root.with_suffix(".lock")
    with turn(lock, "another test run to finish with the kept lab", reporter):
        try:
            home = Home(root)
            copy_code(origin, home)
            home.make_folders()
            (home.state / "seeded").touch()
            yield kind(home, reporter)
        finally:
            if not keep:
                with uninterrupted():
                    destroy(root)
                    lock.unlink()
