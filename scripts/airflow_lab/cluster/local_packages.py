"""The files that a build needs of a wheel or a package on the user's disk, and no others."""

import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from airflow_lab.cluster.lines import text_of
from airflow_lab.errors import LabError

ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
BUILD_TOOLS = ("setuptools", "hatch", "poetry", "flit", "pdm", "uv")
# Hidden files hold secrets and tools' state. The rest change without the package changing.
NEVER = (".*", "*.env", "__pycache__", "*.pyc", "*.egg-info", "node_modules")
BUILD_OUTPUT = ("build", "dist")
# When the project itself is the package: what a build reads at the top, and what the lab mounts or never needs.
DESCRIBES_A_PACKAGE = (*BUILD_FILES, "*.py", "readme*", "licen[cs]e*", "notice*", "manifest.in", "version*", "req*.txt")
NOT_PACKAGES = ("dags", "plugins", "include", "tests")


def is_package(folder: Path) -> bool:
    return any((folder / name).is_file() for name in BUILD_FILES)


def archives(folder: Path) -> dict[str, bytes]:
    """What `--find-links` can find there. pip finds it in zip files too, but MWAA's plugins.zip is no package."""
    found = [path for path in folder.iterdir() if path.name.endswith(ARCHIVES) and "-" in path.name]
    return {path.name: content(path) for path in found}


def sources(folder: Path, root: Path) -> dict[str, bytes]:
    entries = [path for path in folder.iterdir() if path.name not in BUILD_OUTPUT]
    if root.resolve().is_relative_to(folder.resolve()):
        # Otherwise every edit to a DAG, and every file that one writes, would rebuild the image.
        named = set(re.findall(r"\w+", build_settings(folder).replace("-", "_")))
        entries = [path for path in entries if belongs_to_the_package(path, named)]
    return {path.relative_to(folder).as_posix(): content(path) for path in walk(entries, {folder.resolve()})}


def belongs_to_the_package(path: Path, named: set[str]) -> bool:
    if not path.is_dir():
        return any(fnmatch(path.name.lower(), pattern) for pattern in DESCRIBES_A_PACKAGE)
    if path.name == "src" or (path.name in named and any(path.rglob("*.py"))):
        return True
    return (path / "__init__.py").is_file() and path.name not in NOT_PACKAGES


def build_settings(folder: Path) -> str:
    """The text in which a package names its folders. A linter's settings name others, and are left out."""
    texts = [text_of(folder / name) for name in ("setup.py", "setup.cfg") if (folder / name).is_file()]
    if (path := folder / "pyproject.toml").is_file():
        try:
            settings = tomllib.loads(text_of(path))
        except tomllib.TOMLDecodeError as error:
            raise LabError(f"{path} is not valid TOML: {error}. Correct it.") from None
        texts.append(str(settings.get("project", {}).get("name")))
        texts += [str(settings.get("tool", {}).get(tool)) for tool in BUILD_TOOLS]
    return " ".join(texts)


def walk(entries: list[Path], above: set[Path]) -> Iterator[Path]:
    """Follows links, but not in a circle, and not to a file that would be left out under its own name."""
    for path in entries:
        real = path.resolve() if path.exists() else None
        if real is None or any(fnmatch(name, pattern) for name in (path.name, real.name) for pattern in NEVER):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "pyvenv.cfg").exists() and not any(a.is_relative_to(real) for a in above):
            yield from walk(list(path.iterdir()), above | {real})


def content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise LabError(f"{path} is part of a local package and cannot be read: {error.strerror}.") from None
