"""The project's writable folders, and the workers' own scratch space, which is interrupted but not compared."""

import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from airflow_lab.cluster import engine
from airflow_lab.cluster.services import Cluster
from airflow_lab.files import mirror
from airflow_lab.lab import Lab
from airflow_lab.project import mounts
from airflow_lab.project.access import open_to_containers
from airflow_lab.project.folder import Project
from airflow_lab.project.mounts import AIRFLOW_HOME
from airflow_lab.stores import file_rows
from airflow_lab.stores.contents import Scratch, Snapshot
from airflow_lab.stores.store import HasFired, Seen, Store, Task, Try, Way, Write
from airflow_lab.stores.task_writes import TaskWrite, TaskWrites

# Lock files and Python's cache say nothing about a DAG's data.
NOT_DATA = re.compile(r"(.*/)?(\.locks/.*|__pycache__/.*|[^/]*\.lock)")
DBT_OUTPUT = re.compile(r"(?:^|/)(?:target|logs)/")
# Whatever tasks have made in the folders that are given as arguments. -xdev keeps it out of mounted folders.
SCRATCH = 'find "$@" -xdev -mindepth 1 -uid "$(id -u)" \\( ! -type d -o ! -exec mountpoint -q {} \\; \\)'
OWN_MOUNTS = (
    '{{range .Mounts}}{{if ne .Type "bind"}}{{println .Destination}}{{end}}{{end}}'
    "{{range $path, $_ := .HostConfig.Tmpfs}}{{println $path}}{{end}}"
)
SAVE_SCRATCH = f'{SCRATCH} -print0 | tar --create --null --no-recursion --files-from=- --file "/var/tmp/$0.tar"'
EMPTY_SCRATCH = f"{SCRATCH} -delete"
RESTORE_SCRATCH = f'{EMPTY_SCRATCH}; tar --extract --directory=/ --file "/var/tmp/$0.tar"'


def not_compared(folder: Path) -> Callable[[str], bool]:
    def skip(name: str) -> bool:
        in_dbt = any((folder / name[: one.start()] / "dbt_project.yml").exists() for one in DBT_OUTPUT.finditer(name))
        return in_dbt or bool(NOT_DATA.fullmatch(name))

    return skip


def outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


class Folders(Store):
    def __init__(self, cluster: Cluster, journal: TaskWrites) -> None:
        self.cluster, self.project, self.journal = cluster, cluster.project, journal
        writable = [mount for mount in mounts.of_tasks(self.project) if not mount.read_only]
        self.mounts = sorted(writable, key=lambda mount: len(mount.target), reverse=True)
        self.paths = outermost({mount.source for mount in writable})
        self.workers = [worker.id for worker in cluster.select("worker")]
        volumes = engine.docker("inspect", "--format", OWN_MOUNTS, self.workers[0]).splitlines()
        self.scratch_space = sorted({"/tmp", AIRFLOW_HOME, *filter(None, volumes)})

    def copy_at(self, checkpoint: str, path: Path) -> Path:
        return self.project.state / "checkpoints" / checkpoint / self.project.name_of(path)

    def in_workers(self, script: str, checkpoint: str = "") -> None:
        for worker in self.workers:
            engine.run("exec", worker, "sh", "-c", script, checkpoint, *self.scratch_space)

    def copy_from(self, origin: Lab) -> list[str]:
        """The rest was copied with the project's code."""
        self.in_workers(EMPTY_SCRATCH)
        state = {mount.source for mount in mounts.inside(origin.project) if origin.project.is_state(mount.source)}
        for path in outermost({origin.data, *state}):
            mirror(path, self.project.root / origin.project.name_of(path))
        open_to_containers(self.project)
        return remove_links_that_lead_out(self.project)

    def place(self, target: str, source: Path) -> bool:
        """`target` is in one of `folders`, or else in data/."""
        if "://" in target:
            return False
        in_folder = any(
            (self.project.root / target).is_relative_to(one.source) for one in mounts.of_folders(self.project)
        )
        copy = self.project.root / target if in_folder else self.project.data / target.removeprefix("data/")
        if not any(copy.resolve().is_relative_to(path) for path in self.paths):
            return False
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
        # As if it had been lying there, so that no sensor waits for it to settle.
        os.utime(copy, (time.time() - 3600,) * 2)
        return True

    def save(self, checkpoint: str) -> None:
        for path in self.paths:
            mirror(path, self.copy_at(checkpoint, path))
        self.in_workers(SAVE_SCRATCH, checkpoint)

    def restore(self, checkpoint: str) -> None:
        self.in_workers(RESTORE_SCRATCH, checkpoint)
        for path in self.paths:
            mirror(self.copy_at(checkpoint, path), path)
        open_to_containers(self.project)
        self.journal.forget()

    def contents(self, scratch: Scratch, checkpoint: str | None) -> Snapshot:
        snapshot: Snapshot = {}
        for path in self.paths:
            place = self.copy_at(checkpoint, path) if checkpoint else path
            name = self.project.name_of(path)
            snapshot |= file_rows.read(scratch, place, name, not_compared(place), lasting=bool(checkpoint))
        return snapshot

    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        return self.contents(scratch, checkpoint)

    def name_of(self, path: str) -> str | None:
        """A container's path as a snapshot has it, or as it is for scratch space. None for what is not data."""
        path = mounts.in_container(path)
        for mount in self.mounts:
            if PurePosixPath(path).is_relative_to(mount.target):
                inner = PurePosixPath(path).relative_to(mount.target).as_posix()
                return None if not_compared(mount.source)(inner) else self.project.name_of(mount.source / inner)
        return path

    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        seen = Seen(self.contents(scratch, None))
        seen.not_judged += [
            f"a crash at a write to a file by {one.task}: {one.reason}" for one in self.journal.unwatched()
        ]
        previous: dict[Task, Write] = {}
        for entry in self.journal.read():
            if entry.store == "files" and (name := self.name_of(entry.path)):
                task = Task(entry.dag, entry.task, entry.map_index)
                previous[task] = self.as_write(entry, task, name, previous.get(task))
                seen.writes.append(previous[task])
        created, removed = ({getattr(write, key) for write in seen.writes} for key in ("creates", "removes"))
        if left := sorted(name for name in created - removed if name and name.startswith("/")):
            seen.not_judged.append(f"what {len(left)} file(s) in the worker's scratch space hold, such as {left[0]}")
        return seen

    def as_write(self, entry: TaskWrite, task: Task, name: str, previous: Write | None) -> Write:
        new_name = entry.new_path and (self.name_of(entry.new_path) or entry.new_path)
        ways = [Way.HALFWAY] if entry.has_halfway else []
        # Dying before the first byte of a file that was just opened is no other case than dying halfway.
        if not (ways and previous and previous.target == name and previous.kind in ("create", "truncate")):
            ways.insert(0, Way.BEFORE)
        target = f"{name} to {new_name}" if new_name else name
        creates = name if entry.kind == "create" else new_name
        removes = name if entry.kind in ("rename", "delete") else None
        return Write(self, entry.time, task, entry.try_number, entry.kind, target, tuple(ways), entry, creates, removes)

    def fail_at(self, write: Write, way: Way) -> AbstractContextManager[HasFired]:
        return self.journal.arm(write.handle, halfway=way is Way.HALFWAY)


def remove_links_that_lead_out(project: Project) -> list[str]:
    """Placing a drill's input could otherwise write through them."""
    data = project.data.resolve()
    links = [path for path in data.rglob("*") if path.is_symlink() and not path.resolve().is_relative_to(data)]
    for link in links:
        link.unlink()
    return [f"the link {project.name_of(link)}" for link in links]
