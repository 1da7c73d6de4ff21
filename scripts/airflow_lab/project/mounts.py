"""Which of the project's files and folders the containers see, and where."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_lab.errors import LabError
from airflow_lab.files import read_text
from airflow_lab.project.folder import Project

AIRFLOW_HOME = "/opt/airflow"
AIRFLOW_SERVICES = ("api-server", "scheduler", "dag-processor", "triggerer", "worker")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool = False
    written_as: str = ""
    """The source as the file has it, such as ~/.aws."""

    def as_compose(self) -> dict[str, Any]:
        return {"type": "bind", "source": str(self.source), "target": self.target, "read_only": self.read_only}


def read_compose(project: Project, path: Path) -> dict[str, Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Reads past Compose's own tags, such as !override."""

    def untagged(loader: Loader, _tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return loader.construct_mapping(node, deep=True)
        return loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else None

    Loader.add_multi_constructor("!", untagged)
    try:
        document = yaml.load(read_text(path), Loader) or {}
        services = {name: dict(service or {}) for name, service in (document.get("services") or {}).items()}
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise LabError(f"{project.name_of(path)} is not a valid Compose file: {error}") from None
    return {**document, "services": services}


def compose_folder(project: Project) -> Path:
    """Where relative paths start. Compose takes the folder of the first file for all of them."""
    return next((path.parent for path in project.existing(project.config.compose)), project.root)


def as_mount(project: Project, entry: Any) -> Mount | None:
    """None for a volume, and for a path with a variable in it, which only Compose could expand."""
    if isinstance(entry, str) and entry.startswith((".", "/", "~")) and ":" in entry:
        source, target, *options = entry.split(":")
        entry = {"type": "bind", "source": source, "target": target, "read_only": "ro" in ",".join(options).split(",")}
    if not isinstance(entry, dict) or entry.get("type") != "bind" or "$" in entry["source"].replace("$$", ""):
        return None
    path = (compose_folder(project) / Path(entry["source"].replace("$$", "$")).expanduser()).resolve()
    return Mount(path, entry["target"], bool(entry.get("read_only")), entry["source"])


def is_inside(project: Project, mount: Mount) -> bool:
    """Whether it is a part of the project that holds none of its secrets."""
    private = (project.root, project.env_file, project.state, project.state / "identity.json")
    return mount.source.is_relative_to(project.root) and mount.source not in private


def inside(project: Project, chosen: Callable[[str, dict[str, Any]], bool] = lambda *_: True) -> list[Mount]:
    """What the project's own Compose files mount of it. `chosen` gets each service's name and keys."""
    return [
        mount
        for path in project.existing(project.config.compose)
        for name, service in read_compose(project, path)["services"].items()
        if chosen(name, service)
        for entry in service.get("volumes") or ()
        if (mount := as_mount(project, entry)) and is_inside(project, mount)
    ]


def in_container(path: str) -> str:
    """Astro's name for Airflow's home is a link to the lab's."""
    return re.sub(r"^/usr/local/airflow(?=/|$)", AIRFLOW_HOME, path)


def of_folders(project: Project) -> list[Mount]:
    """`folders` in lab.toml."""
    pairs = (entry.partition(":") for entry in project.config.folders)
    return [
        Mount(project.root / source, in_container(target.rstrip("/")) or f"{AIRFLOW_HOME}/{Path(source).name}")
        for source, _, target in pairs
    ]


def of_airflow(project: Project) -> list[Mount]:
    """The project's folders that every Airflow service has. One of `folders` may take another's place."""
    code = {"plugins": project.plugins, "config": project.local_settings}
    found = [Mount(path, f"{AIRFLOW_HOME}/{name}", read_only=True) for name, path in code.items() if path.is_dir()]
    found += [Mount(project.dags, f"{AIRFLOW_HOME}/dags"), Mount(project.data, f"{AIRFLOW_HOME}/data")]
    return list({mount.target: mount for mount in (*found, *of_folders(project))}.values())


def of_tasks(project: Project) -> list[Mount]:
    """Those, and what the project's own Compose files mount of it."""
    return [*of_airflow(project), *inside(project)]


def make_missing_folders(project: Project) -> None:
    """Before Docker does: it would make them as root."""
    mounted = of_tasks(project)
    folders = [mount.source for mount in mounted if not mount.source.suffix]
    # The place of a mount that lies inside another mounted folder.
    for inner, outer in itertools.permutations(mounted, 2):
        if inner.target.startswith(f"{outer.target}/") and not inner.source.is_file():
            folders.append(outer.source / inner.target.removeprefix(f"{outer.target}/"))
    for folder in folders:
        if not folder.exists():
            folder.mkdir(parents=True)
