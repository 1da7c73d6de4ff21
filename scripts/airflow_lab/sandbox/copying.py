"""Makes a sandbox's folder a project of its own, with copies of the user's code and settings."""

import json
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import tomli_w

from airflow_lab.files import is_folder, mirror, write_whole
from airflow_lab.project import config, settings
from airflow_lab.project.folder import Project
from airflow_lab.sandbox import carrying, services
from airflow_lab.warehouse import migrations

# Where a copied folder holds one of these, it stays behind.
NEVER_COPIED = ("__pycache__", ".lab", ".git", ".venv")


@dataclass(frozen=True)
class Copy:
    project: Project
    left_behind: list[str]
    """What the user's lab has and the sandbox does not, in words."""


def copy_all(origin: Project, copies: dict[Path, Path]) -> list[str]:
    """Touches only what differs, so a sandbox that is running can be brought up to date. Returns what stayed behind."""
    # Otherwise the copy of an outer folder would hold a link, and the inner one's copy be the user's own folder.
    follow = {path for source in copies for path in (source, *source.parents) if path.is_symlink()}
    env_files: set[str] = set()

    def skip(path: Path) -> bool:
        if path.name != ".env" or not path.is_relative_to(origin.root):
            return path.name in NEVER_COPIED
        if origin.name_of(path) not in origin.config.carry:
            env_files.add(origin.name_of(path))
        return origin.name_of(path) in env_files

    for source, target in sorted(copies.items()):
        if source.exists():
            mirror(source, target, skip, follow)
        elif is_folder(target):
            shutil.rmtree(target)
    return sorted(env_files)


def files_in_use(project: Project) -> Iterator[Path]:
    """The code and the files that lab.toml names."""
    named = project.config
    yield from (project.dags, project.plugins, project.local_settings, *project.folders)
    yield from (path for paths in migrations.files(project).values() for path in paths)
    for key, names in named.named_files.items():
        if key != "compose":
            yield from project.existing(names)
    for dag_id, drill in named.drills.items():
        for name in drill.files.values():
            yield config.require_inside(project.root, ("drills", dag_id), "files", name)


def write_settings(project: Project, carried: dict[str, str]) -> None:
    # Away from the usual ports, which the user's own lab may want while this one runs.
    own, port = {}, 20000 + secrets.randbelow(10000)
    for name in settings.usual_ports(project):
        own[name] = str(port := settings.free_port(port + 1))
    own |= {name: value for name, value in settings.written(project).items() if name in carrying.OWN}
    for path in (project.env_file, project.private_env):
        path.unlink(missing_ok=True)
    settings.update(project, own | carried)


def copy_project(origin: Project, root: Path, more_settings: dict[str, str] | None = None) -> Copy:
    root.mkdir(parents=True, exist_ok=True)
    rewritten = services.rewrite(origin, root)
    copies = {path: root / path.relative_to(origin.root) for path in files_in_use(origin)}
    copies |= {source: target for source, target in rewritten.copies.items() if not origin.is_state(source)}
    env_files = copy_all(origin, copies)
    names = [f"compose-{number}.json" for number in range(len(rewritten.documents))]
    for name, document in zip(names, rewritten.documents, strict=True):
        write_whole(root / name, json.dumps(document, indent=1, default=str))
    project = Project(root, msgspec.structs.replace(origin.config, compose=names))
    write_whole(root / config.FILE, tomli_w.dumps(msgspec.to_builtins(project.config)))
    project.make_folders()
    project.origin_note.write_bytes(bytes(origin.user_folder))
    carried, left_behind = carrying.carried_settings(origin)
    write_settings(project, carried | (more_settings or {}))
    return Copy(project, left_behind + env_files + rewritten.left_behind)
