"""Finds and reads a project's files. One that cannot be read counts as empty."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from airflow_lab.project.objects import AsWritten, text

PASSED_OVER = {"node_modules", "site-packages", "__pycache__", "dbt_packages", "logs", "tests", "test", "lab_runtime"}
DEEPEST = 7
# Anything larger is data, or was generated.
MOST_BYTES = 1_000_000


class Loader(AsWritten):
    """Reads past Compose's own tags, such as !override."""


Loader.add_multi_constructor("!", lambda loader, _, node: getattr(loader, f"construct_{node.id}")(node))


def is_passed_over(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))
    return folder.name.startswith(".") or folder.name in PASSED_OVER or is_environment


def walk(top: Path, *suffixes: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(top):
        here = Path(parent)
        too_deep = len(here.parts) - len(top.parts) >= DEEPEST
        folders[:] = [] if too_deep else sorted(name for name in folders if not is_passed_over(here / name))
        yield from (here / name for name in sorted(names) if name.endswith(suffixes))


def subfolders(parent: Path) -> list[Path]:
    return [path for path in sorted(parent.glob("*")) if os.path.isdir(path) and not is_passed_over(path)]


def read(path: Path) -> str:
    try:
        if path.is_file() and path.stat().st_size <= MOST_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""


def lines(path: Path) -> list[str]:
    """Without comments and blank lines."""
    return [line.strip() for line in read(path).splitlines() if line.strip() and not line.lstrip().startswith("#")]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        return mapping(yaml.load(read(path), Loader))
    except (yaml.YAMLError, RecursionError):
        return {}


def mapping(value: Any) -> dict[str, Any]:
    return {text(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def words(command: str) -> list[str]:
    try:
        return shlex.split(command, comments=True)
    except ValueError:
        return command.split()


def name_in(root: Path, path: Path) -> str | None:
    """The path as lab.toml gives it, or None if it leads out of the project."""
    real = Path(os.path.realpath(path))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else None


def some(names: Iterable[str], most: int = 8) -> str:
    """A list that is short enough for a note."""
    unique = list(dict.fromkeys(names))
    rest = f" and {len(unique) - most} more" if len(unique) > most else ""
    return ", ".join(unique[:most]) + rest
