"""Makes a sandbox's folder a project of its own, with copies of the user's code and settings."""

import json
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import tomli_w

from airflow_lab.files import mirror, signature, write_whole
from airflow_lab.project import config, settings
from airflow_lab.project.folder import Project
from airflow_lab.sandbox import carrying, services
from airflow_lab.warehouse import migrations

# Where a copied folder holds one of these, it stays behind.
NEVER_COPIED = ("__pycache__", ".env", ".lab", ".git", ".venv")


@dataclass(frozen=True)
class Copy:
    project: Project
    left_behind: list[str]
    """What the user's lab has and the sandbox does not, in words."""


def copy(source: Path, target: Path) -> None:
    """Touches only what differs, so a sandbox that is running can be brought up to date."""
    if source.is_dir():
        mirror(source.resolve(), target, lambda path: path.name in NEVER_COPIED)
    elif source.is_file() and signature(source.resolve()) != signature(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)


def files_in_use(project: Project) -> Iterator[Path]:
    """The code and the files that lab.toml names."""
    named = project.config
    yield from (project.dags, project.plugins, project.local_settings, *migrations.files(project))
    for key, names in named.named_files.items():
        if key != "compose":
            yield from project.existing(names)
    for dag_id, drill in named.drills.items():
        for name in drill.files.values():
            yield config.require_inside(project.root, ("drills", dag_id), "files", name)


def is_state(project: Project, path: Path) -> bool:
    """What the lab has made while it ran. A drill starts from a copy of that, and the fixture without it."""
    return path.is_relative_to(project.data) or path.is_relative_to(project.state)


def write_settings(project: Project, carried: dict[str, str]) -> None:
    # Away from the usual ports, which the user's own lab may want while this one runs.
    first = settings.free_port(20000 + secrets.randbelow(10000))
    own = {"LAB_PORT": str(first), "LAB_WAREHOUSE_PORT": str(settings.free_port(first + 1))}
    if project.env_file.exists():
        own |= {name: value for name, value in settings.written(project).items() if name in carrying.OWN}
        project.env_file.unlink()
    settings.update(project, own | carried)


def copy_project(origin: Project, root: Path) -> Copy:
    root.mkdir(parents=True, exist_ok=True)
    for path in files_in_use(origin):
        copy(path, root / path.relative_to(origin.root))
    rewritten = services.rewrite(origin, root)
    for source, target in rewritten.copies.items():
        if not is_state(origin, source):
            copy(source, target)
    names = [f"compose-{number}.json" for number in range(len(rewritten.documents))]
    for name, document in zip(names, rewritten.documents, strict=True):
        write_whole(root / name, json.dumps(document, indent=1, default=str))
    project = Project(root, msgspec.structs.replace(origin.config, compose=names))
    write_whole(root / config.FILE, tomli_w.dumps(msgspec.to_builtins(project.config)))
    project.make_folders()
    project.origin_note.write_bytes(bytes(origin.user_folder))
    write_whole(project.seal, json.dumps({"services": {}}))
    carried, left_behind = carrying.carried_settings(origin)
    write_settings(project, carried)
    return Copy(project, left_behind + rewritten.left_behind)
