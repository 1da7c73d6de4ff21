"""Which user the containers run as, and that user's access to the project's folders."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow_lab.project import mounts
from airflow_lab.project.folder import Project

# Containers run as the user. They must not run as root, so under root they get this id, in root's group.
IN_PLACE_OF_ROOT = 50000
READ, WRITE = 0o4, 0o6


def container_uid(project: Project | None) -> int:
    """Under sudo, the project's owner: opening that user's files to another id would open them to everyone."""
    return os.getuid() or (project and project.root.stat().st_uid) or IN_PLACE_OF_ROOT


def container_user(project: Project | None = None) -> str:
    return f"{container_uid(project)}:{os.getgid()}"


def runs_as_the_lab(name: str, service: dict[str, Any]) -> bool:
    return name in mounts.AIRFLOW_SERVICES or "AIRFLOW_LAB_USER" in str(service.get("user"))


def open_to_containers(project: Project) -> None:
    """Under root, containers run as another uid: give that uid access to the mounted folders."""
    if os.getuid() != 0:
        return
    uid = container_uid(project)
    for mount in (*mounts.of_airflow(project), *mounts.inside(project, runs_as_the_lab)):
        grant(mount.source, READ if mount.read_only else WRITE, uid)
    grant(project.unpacked, READ, uid)
    grant(project.shared, WRITE, uid)
    # There can be very many logs, and they are that uid's own unless the folder was copied.
    grant(project.logs, WRITE, uid, deep=any(path.stat().st_uid != uid for path in project.logs.glob("*")))


def grant(top: Path, access: int, uid: int = IN_PLACE_OF_ROOT, *, deep: bool = True) -> None:
    for path in (top.resolve(), *(top.rglob("*") if deep else ())):
        with suppress(FileNotFoundError):
            info = path.lstat()
            if stat.S_ISLNK(info.st_mode) or info.st_uid == uid:
                continue
            bits = access | (0o1 if stat.S_ISDIR(info.st_mode) else 0)
            wanted = info.st_mode | (bits << 3 if info.st_gid == os.getgid() else bits)
            if wanted != info.st_mode:
                path.chmod(wanted)
