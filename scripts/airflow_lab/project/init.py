"""Makes a folder a project. It adds what is missing and overwrites nothing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from airflow_lab import __version__
from airflow_lab.errors import LabError
from airflow_lab.project import bundled, config, identity, leftovers, survey
from airflow_lab.project.folder import Project

STARTER = Path(__file__).parent / "starter"
HEADER = "# What the whole team shares about this project's lab. Secrets and personal settings go in .env.\n"


@dataclass
class Result:
    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_new: bool = False
    """The folder had no DAGs, and so got a Makefile."""


def lab_toml(keys: dict[str, Any]) -> bytes:
    return (HEADER + tomli_w.dumps({"tool": f">={__version__.rpartition('.')[0]}"} | keys)).encode()


def starter_files(root: Path) -> dict[str, bytes]:
    names = {"Makefile": "Makefile", "tests/test_lab.py": "test_lab.py"}
    # A pytest.ini would take the place of the project's own pytest settings.
    if not any((root / name).exists() for name in ("pyproject.toml", "setup.cfg", "tox.ini")):
        names["pytest.ini"] = "pytest.ini"
    return {name: (STARTER / source).read_bytes() for name, source in names.items()}


def add_to_gitignore(root: Path, result: Result, wanted: list[str]) -> None:
    path = root / ".gitignore"
    before = path.read_bytes() if path.exists() else b""
    ignored = {line.strip(b"/") for line in before.split()}
    if lines := [name for name in wanted if name.strip("/").encode() not in ignored]:
        separator = b"\n" if before and not before.endswith(b"\n") else b""
        path.write_bytes(before + separator + "".join(f"{line}\n" for line in lines).encode())
        result.written.append(".gitignore")


def write(root: Path, example: dict[str, bytes], *, has_example: bool = False) -> Result:
    """`example` holds more files by name, lab.toml perhaps among them, for a new folder or one with its DAGs."""
    if root.exists() and not root.is_dir():
        raise LabError(f"{root} is a file. Name a folder.")
    leftovers.refuse(root)
    if (root / config.FILE).exists():
        return Result(notes=[f"{config.FILE} is there already, and stays as it is."])
    result = Result(is_new=not (root.exists() and survey.has_dags(root)))
    keys: dict[str, Any] = {}
    if root.exists() and not (result.is_new and example) and not has_example:
        found = survey.look(root)
        keys, result.notes = found.keys, list(found.notes)
    # A data/ that the project has brought along is its input, and sandboxes need it as they need its other folders.
    own_data = not identity.read(root) and any(path.is_file() for path in (root / "data").rglob("*"))
    if own_data:
        keys["folders"] = list(dict.fromkeys([*keys.get("folders", ()), "data"]))
    wanted = {config.FILE: lab_toml(keys)}
    if result.is_new:
        wanted |= starter_files(root) | example
    elif has_example:
        wanted |= example
    for name, content in sorted(wanted.items()):
        target = root / name
        if target.exists() or target.is_symlink():
            result.notes.append(f"Kept your own {name}.")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            result.written.append(name)
    ignored = ["/.env", "/.lab/", *([] if own_data else ["/data/"])]
    add_to_gitignore(root, result, ignored + (["__pycache__/", ".pytest_cache/"] if result.is_new else []))
    if result.is_new:
        project = Project.find(root)
        project.dags.mkdir(exist_ok=True)
        bundled.write_targets(project)
    return result
