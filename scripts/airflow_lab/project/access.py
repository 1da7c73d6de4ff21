"""Which user the containers run as, and that user's access to the project's folders."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from airflow_lab.project import mounts
from airflow_lab.project.folder import Project

# Containers run as the user. They must not run as root, so under root they get this id, in root's group.
IN_PLACE_OF_ROOT = 50000
READ, WRITE = 0o4, 0o6


def container_user() -> str:
    return f"{os.getuid() or IN_PLACE_OF_ROOT}:{os.getgid()}"


def open_to_containers(project: Project) -> None:
    """Under root, containers run as uid 50000: give that uid access to the mounted folders."""
    if os.getuid() != 0:
        return
    for mount in mounts.of_tasks(project):
        grant(mount.source, READ if mount.read_only else WRITE)
    grant(project.unpacked, READ)
    grant(project.shared, WRITE)
    # There can be very many logs, and they are that uid's own unless the folder was copied.
    grant(project.logs, WRITE, deep=any(path.stat().st_uid != IN_PLACE_OF_ROOT for path in project.logs.glob("*")))


def grant(top: Path, access: int, *, deep: bool = True) -> None:
    for path in (top.resolve(), *(top.rglob("*") if deep else ())):
        with suppress(FileNotFoundError):
            info = path.lstat()
            if stat.S_ISLNK(info.st_mode) or info.st_uid == IN_PLACE_OF_ROOT:
                continue
            bits = access | (0o1 if stat.S_ISDIR(info.st_mode) else 0)
            wanted = info.st_mode | (bits << 3 if info.st_gid == os.getgid() else bits)
            if wanted != info.st_mode:
                path.chmod(wanted)
