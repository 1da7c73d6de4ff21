"""Reads a requirements file as pip would, with everything that it pulls in, into what a build needs."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from dotenv import dotenv_values
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from airflow_lab.cluster import lines, local_packages
from airflow_lab.cluster.layers import WORKSHOP
from airflow_lab.cluster.lines import Line
from airflow_lab.errors import LabError

PYTHON = "3.13"
# The lab's launcher and executor are written against these very releases.
HELD = ("apache-airflow", "apache-airflow-core", "apache-airflow-task-sdk", "apache-airflow-providers-celery")
# MWAA's and Astro's files name the project's folders as their containers see them.
AIRFLOW_HOMES = re.compile(r"^/(usr/local|opt)/airflow/")
AIRFLOWS_CONSTRAINTS = re.compile(r"/apache/airflow/(?:.*/)?constraints-([^/]+)/constraints[\w-]*-([^/]+)\.txt$")
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
URL = re.compile(r"(?!file:)[a-z][a-z0-9+]*://")
LOCAL = re.compile(r"(?P<name>[\w.\[\], -]+@ ?)?(?P<path>[^;]+?)(?P<extras>\[[^]]*\])? ?(?P<marker>;.*)?")

LONG_NAMES = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
}
WITH_A_VALUE = (*LONG_NAMES.values(), "--extra-index-url", "--trusted-host", "--no-binary", "--only-binary")
FLAGS = {"--no-index": "--no-index", "--pre": "--prerelease=allow"}
# These steer pip's own resolver. Hashes are checked wherever a line has them.
WITHOUT_EFFECT = ("--prefer-binary", "--require-hashes", "--use-feature", "--use-deprecated")


@dataclass
class Wanted:
    """A project's requirements, with every file flattened and every path as the build sees it."""

    requirements: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    options: list[Line] = field(default_factory=list)
    """Arguments for uv, such as the indexes."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Local wheels and packages."""
    places: dict[str, Path] = field(default_factory=dict)
    """Where each of those is on the host, by its address in the build."""
    notes: list[str] = field(default_factory=list)
    """What was set aside, and why."""

    def require_variables(self) -> None:
        """Only a build needs an index's password: an image that exists is used without it."""
        for line in (*self.options, *self.requirements, *self.constraints):
            if found := VARIABLE.search(line.text):
                raise LabError(f"{line.place} uses {found[0]}, which is not set. Set {found[1]} in .env or the shell.")


def read(given: lines.Given, root: Path, locked: Mapping[str, str], needs: Iterable[str] = ()) -> Wanted:
    """`locked` has the core image's versions by name, and `needs` more lines, of the lab's own."""
    reader = Reader(root, locked)
    if isinstance(given, Path):
        reader.file(given, constraining=False)
    else:
        reader.add(lines.read(given, root), root / "lab.toml", constraining=False)
    reader.wanted.requirements += [Line(text, "a stand-in in lab.toml") for text in sorted(set(needs))]
    return reader.wanted


def locked_versions(lock: str) -> dict[str, str]:
    return dict(re.findall(r"^([\w.-]+)==(\S+)", lock, re.MULTILINE))


class Reader:
    def __init__(self, root: Path, locked: Mapping[str, str]) -> None:
        self.root = root
        self.locked = locked
        self.airflow = locked["apache-airflow"]
        self.wanted = Wanted()
        self.seen: set[tuple[Path, bool]] = set()

    def file(self, path: Path, *, constraining: bool) -> None:
        if (key := (Path(os.path.realpath(path)), constraining)) in self.seen:
            return
        self.seen.add(key)
        self.add(lines.read(path, self.root), path, constraining=constraining)

    def add(self, given: list[Line], path: Path, *, constraining: bool) -> None:
        for written in given:
            line = Line(VARIABLE.sub(self.variable, written.text), written.place)
            if line.text.startswith("-"):
                self.options(line, path, constraining=constraining)
            else:
                self.requirement(line, path, constraining=constraining)

    def variable(self, found: re.Match[str]) -> str:
        if value := os.environ.get(found[1]):
            return value
        env_file = self.root / ".env"
        return dotenv_values(env_file, encoding="utf-8-sig").get(found[1]) or found[0]

    def options(self, line: Line, source: Path, *, constraining: bool) -> None:
        for text in re.split(r" (?=--[a-z])| (?=-[a-z] )", line.text):
            name, value = re.split(r"(?<=^-[a-z]) ?|[ =]+|$", text, maxsplit=1)
            name, value = LONG_NAMES.get(name, name), re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
            if name in WITHOUT_EFFECT:
                continue
            if name in FLAGS:
                self.wanted.options.append(Line(FLAGS[name], line.place))
            elif name not in WITH_A_VALUE:
                raise LabError(f"{line}\n{name} is not an option of a requirements file. Correct or remove it.")
            elif not value:
                raise LabError(f"{line}\n{name} needs a value. Add one, or remove the option.")
            else:
                self.option(name, Line(value, line.place), source, constraining=constraining)

    def option(self, name: str, value: Line, source: Path, *, constraining: bool) -> None:
        remote = URL.match(value.text)
        if name == "--editable":
            # The folder is not mounted, so it is installed as a copy. An edit changes the image's tag.
            text = value.text if remote or is_path(value.text) else f"./{value.text}"
            self.requirement(Line(text, value.place), source, constraining=constraining)
        elif name == "--constraint":
            self.constraints(value, source)
        elif name == "--requirement" and remote:
            self.wanted.options.append(Line(f"--requirements={value.text}", value.place))
        elif name == "--requirement":
            self.file(self.find(value, source), constraining=constraining)
        elif name == "--find-links" and not remote:
            self.wanted.options.append(Line(f"{name}={self.take(value, source, links=True)}", value.place))
        else:
            self.wanted.options.append(Line(f"{name}={value.text}", value.place))

    def constraints(self, value: Line, source: Path) -> None:
        """Airflow publishes a list for each release. Another release's would only conflict with this one."""
        if not URL.match(value.text):
            path = self.find(value, source)
            # A saved copy names its release in its header, or pins it.
            text = lines.text_of(path, lines.shown(path, self.root))
            branch = re.search(r'^#.*"v(\d+)-(\d+)-\w+" branch of Airflow', text, re.MULTILINE)
            release = f"{branch[1]}.{branch[2]}" if branch else locked_versions(text).get("apache-airflow-core")
            if not release or f"{self.airflow}.".startswith(f"{release}."):
                self.file(path, constraining=True)
                return
        elif not (found := AIRFLOWS_CONSTRAINTS.search(value.text)):
            self.wanted.options.append(Line(f"--constraints={value.text}", value.place))
            return
        elif (release := found[1]) == self.airflow:
            address = f"{value.text[: found.start(2)]}{PYTHON}.txt"
            self.wanted.options.append(Line(f"--constraints={address}", value.place))
            return
        self.wanted.notes.append(
            f"{value.place}: these constraints are for Airflow {release} and the lab runs {self.airflow}, "
            "so they are set aside."
        )

    def requirement(self, line: Line, source: Path, *, constraining: bool) -> None:
        text, hashes = re.split(r"(?= --hash)|$", line.text, maxsplit=1)
        if (local := LOCAL.fullmatch(text)) and is_path(local["path"]):
            address = self.take(Line(local["path"], line.place), source)
            text = f"{local['name'] or ''}{address}{local['extras'] or ''} {local['marker'] or ''}".strip()
        elif not URL.match(text) and not VARIABLE.search(text):
            adapted = self.adapted(Line(text, line.place))
            if adapted != text:
                # The hashes are those of another file.
                text, hashes = adapted, ""
        kept = self.wanted.constraints if constraining else self.wanted.requirements
        kept.append(Line(text + hashes, line.place))

    def adapted(self, line: Line) -> str:
        try:
            requirement = Requirement(line.text)
        except InvalidRequirement:
            raise LabError(
                f"{line}\nThat is not a requirement. Write one a line, such as pandas or pandas==3.0.1."
            ) from None
        name = canonicalize_name(requirement.name)
        if name == "airflow":
            raise LabError(f"{line}\nThat package is not Airflow, which the lab already has. Remove the line.")
        if name == "psycopg2":
            # The same module, which would otherwise need a compiler.
            requirement.name = "psycopg2-binary"
        elif name in HELD and (requirement.url or not requirement.specifier.contains(self.locked[name])):
            self.wanted.notes.append(f"{line} is set aside: the lab runs {name} {self.locked[name]}.")
            # Its extras still count, since they name providers.
            requirement.specifier, requirement.url = SpecifierSet(), None
        else:
            return line.text
        return str(requirement)

    def find(self, value: Line, source: Path, *, root_first: bool = False) -> Path:
        """pip looks for another file beside this one, and for a package in the folder where it runs."""
        text = value.text
        if text.startswith("file:"):
            text = unquote(urlsplit(text).path)
        folders = [source.parent, source.resolve().parent]
        folders.insert(0 if root_first else len(folders), self.root)
        text = text.partition("#")[0].replace("\\", "/")
        candidates = [folder / os.path.expanduser(text) for folder in folders]
        if AIRFLOW_HOMES.match(text):
            candidates.insert(0, self.root / AIRFLOW_HOMES.sub("", text))
        for path in candidates:
            if os.path.exists(path):
                return path
        raise LabError(f"{value} does not exist. Correct the path, or remove the line.")

    def take(self, value: Line, source: Path, *, links: bool = False) -> str:
        """Copies a wheel, a package or a folder of wheels into the build, and returns its address there."""
        path = self.find(value, source, root_first=not links)
        inside = f"local/{len(self.wanted.places)}"
        if path.is_file() and path.name.endswith(local_packages.ARCHIVES):
            files, address = {path.name: local_packages.content(path)}, f"{inside}/{quote(path.name)}"
        elif links and path.is_dir():
            # An empty file, so that the folder exists even if it has no wheels.
            files, address = local_packages.archives(path) | {"empty": b""}, inside
        elif local_packages.is_package(path):
            files, address = local_packages.sources(path, self.root), inside
        else:
            raise LabError(
                f"{value} is neither a wheel nor a folder with pyproject.toml or setup.py. Correct the path."
            )
        self.wanted.files |= {f"{inside}/{name}": content for name, content in files.items()}
        self.wanted.places[f"file://{WORKSHOP}/{address}"] = path.resolve()
        return f"file://{WORKSHOP}/{address}"


def is_path(text: str) -> bool:
    if "://" in text or VARIABLE.search(text):
        return text.startswith("file:")
    return text.startswith((".", "file:")) or "/" in text or "\\" in text or text.endswith(local_packages.ARCHIVES)
