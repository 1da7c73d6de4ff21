"""Reads the project's own Compose files, for the files and folders that they mount."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_lab.errors import LabError
from airflow_lab.files import read_text
from airflow_lab.project.folder import Project


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool
    written_as: str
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


def inside(project: Project) -> list[Mount]:
    return [
        mount
        for path in project.existing(project.config.compose)
        for service in read_compose(project, path)["services"].values()
        for entry in service.get("volumes") or ()
        if (mount := as_mount(project, entry)) and is_inside(project, mount)
    ]


def make_missing_folders(project: Project) -> None:
    """Before Docker does: it would make them as root."""
    for mount in inside(project):
        if not mount.source.exists() and not mount.source.suffix:
            mount.source.mkdir(parents=True)
