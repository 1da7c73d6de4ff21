"""A throwaway lab: the user's code in a folder, Compose project, ports and volumes of its own.

Nothing that could reach beyond it is taken along unless `carry` in dags/drills.toml names it.
"""

import re
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from filelock import FileLock, Timeout

from airflow_lab import declarations, identity, settings
from airflow_lab.docker import engine
from airflow_lab.docker.compose import SERVICES
from airflow_lab.errors import LabError
from airflow_lab.home import Home, cache_folder, turn
from airflow_lab.lab import Lab
from airflow_lab.reporting import Reporter

OVERRIDE = "compose.override.yaml"
SAFE = re.compile(r"AIRFLOW__.*|AIRFLOW_VAR_.*|LAB_RETRY_DELAY|LAB_WORKER_MEMORY|TAXI_SOURCE_URL|PIPELINES_.*|TZ")
REACHING = re.compile(
    r"AIRFLOW__(DATABASE|SECRETS|SMTP|EMAIL|METRICS|TRACES|SENTRY|OPENLINEAGE|COMMON_IO|LINEAGE)__.*"
    r"|AIRFLOW__.*(REMOTE|_URL|_CONN|BACKEND|BUNDLE_CONFIG).*"
)
OWN = {*settings.USUAL_PORTS, *settings.PASSWORDS, "LAB_WORKERS"}
AnyLab = TypeVar("AnyLab", bound=Lab)


class OverrideLoader(yaml.SafeLoader):
    """Reads past Compose's own tags, such as !override."""


OverrideLoader.add_multi_constructor(
    "!",
    lambda loader, _, node: getattr(loader, f"construct_{node.id}")(node, *([True] if node.id != "scalar" else [])),
)


def folder() -> Path:
    path = cache_folder() / "disposable"
    path.mkdir(exist_ok=True)
    return path


def carried_settings(origin: Home, carry: list[str]) -> tuple[dict[str, str], list[str]]:
    """The settings to take along, and the names of those left behind."""
    asked = {*carry, *(f"AIRFLOW_CONN_{name.upper()}" for name in carry)} - {"AIRFLOW_CONN_WAREHOUSE"}
    given = {line.key: line.value or "" for line in settings.lines(origin) if line.key and line.key not in OWN}
    kept = {
        name: value
        for name, value in given.items()
        if name in asked or (SAFE.fullmatch(name) and not REACHING.fullmatch(name))
    }
    return kept, sorted(given.keys() - kept.keys())


def as_bind(origin: Home, mount: Any) -> dict[str, Any] | None:
    """A mount of a host path in Compose's long form, with its path made absolute."""
    if isinstance(mount, str) and mount.startswith((".", "/", "~")) and ":" in mount:
        source, target, *options = mount.split(":")
        mount = {"type": "bind", "source": source, "target": target, "read_only": "ro" in ",".join(options).split(",")}
    if not isinstance(mount, dict) or mount.get("type") != "bind":
        return None
    return mount | {"source": str((origin.compose / Path(mount["source"]).expanduser()).resolve())}


def carried_override(origin: Home, *, whole: bool) -> dict[str, Any]:
    """By default, only read-only mounts of files and folders. Never ports or names, which would collide."""
    try:
        document = yaml.load((origin.compose / OVERRIDE).read_bytes(), OverrideLoader) or {}
    except yaml.YAMLError as error:
        raise LabError(f"compose/{OVERRIDE} is not valid YAML: {error}") from None
    services = {}
    for name, service in (document.get("services") or {}).items():
        mounts = [(as_bind(origin, mount), mount) for mount in (service or {}).get("volumes") or []]
        if whole:
            services[name] = {key: value for key, value in service.items() if key not in ("ports", "container_name")}
            services[name]["volumes"] = [bind or mount for bind, mount in mounts]
        elif name in SERVICES:
            readable = [bind for bind, _ in mounts if bind and bind.get("read_only")]
            services[name] = {"volumes": [bind for bind in readable if not Path(bind["source"]).is_socket()]}
    return (document if whole else {}) | {"services": services}


def copy_code(origin: Home, home: Home) -> None:
    """Also brings a kept lab up to date. Folders stay in place, since running containers have them mounted."""
    for name in ("dags", "plugins", "compose"):
        mirror(origin.root / name, home.root / name)
    carry = declarations.read(origin).carry
    if (home.compose / OVERRIDE).exists():
        (home.compose / OVERRIDE).unlink()
        (home.compose / OVERRIDE).write_text(yaml.safe_dump(carried_override(origin, whole=OVERRIDE in carry)))
    ours = {line.key: line.value or "" for line in settings.lines(home) if line.key and line.key in OWN}
    # Away from the usual ports, which the user's own lab may want while this one runs.
    ports = {name: str(settings.free_port(20000 + secrets.randbelow(10000))) for name in settings.USUAL_PORTS}
    home.env_file.unlink(missing_ok=True)
    settings.update(home, ports | ours | carried_settings(origin, carry)[0])


def mirror(source: Path, target: Path) -> None:
    """Makes `target` equal to `source`, touching only what differs. Links are copied as links, never followed."""
    target.mkdir(parents=True, exist_ok=True)
    wanted = {path.name: path for path in source.glob("*") if path.name != "__pycache__"}
    for old in target.iterdir():
        new = wanted.get(old.name)
        if old.is_dir() and not old.is_symlink():
            if not new or new.is_symlink() or not new.is_dir():
                shutil.rmtree(old)
        elif not new or signature(new) != signature(old):
            old.unlink()
    for name, path in wanted.items():
        copy = target / name
        if path.is_dir() and not path.is_symlink():
            mirror(path, copy)
        elif (path.is_symlink() or path.is_file()) and not (copy.exists() or copy.is_symlink()):
            # The user's lab may be moving its files meanwhile.
            with suppress(FileNotFoundError):
                shutil.copy2(path, copy, follow_symlinks=False)


def signature(path: Path) -> tuple[int, int, bool]:
    info = path.lstat()
    return info.st_size, info.st_mtime_ns, path.is_symlink()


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
