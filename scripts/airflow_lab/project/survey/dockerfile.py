"""Reads what a Dockerfile adds to Airflow's image, and lists the steps that lab.toml cannot express."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from airflow_lab.project.survey import files, variables
from airflow_lab.project.survey.compose import Mount

PIP = re.compile(r"(?:(\S*/)?(?:python[\d.]* -m |uv )?(?:\S*/)?pip[\d.]*) (?:-\S+ )*install (.*)")
APT = re.compile(r"(?:sudo |\w+=\S+ )*apt(?:-get)? (?:-\S+ )*install (.*)")
NEW_ENVIRONMENT = re.compile(r"(\S*python[\d.]* -m (venv|virtualenv)|virtualenv|uv venv) ")
TIDYING = re.compile(
    r"(sudo )?(apt(-get)? (-\S+ )*(update|upgrade|clean|autoremove|purge)|rm|ch(own|mod)|set|true|:)\b"
)
OPTIONS_WITH_VALUE = {"-c", "--constraint", "-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--python"}
OPTIONS_WITH_VALUE |= {"--trusted-host", "--timeout", "--default-timeout", "--retries", "-t", "--target", "-e"}
# The lab has its own Airflow and installers.
NOT_NEEDED = re.compile(r"(apache-airflow|pip|uv|wheel)\s*([=<>~!].*)?")


@dataclass
class Additions:
    requirement_files: list[Path] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    # What is installed in an environment of its own, as dbt usually is.
    apart: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    copies: list[Mount] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


def instructions(path: Path) -> Iterator[tuple[str, str]]:
    joined = re.sub(r"\\\n", " ", "\n".join(files.lines(path)))
    # The lines of a here-document are no instructions.
    joined = re.sub(r"(?ms)<<-?['\"]?(\w+)['\"]?.*?^\1$", "<<...", joined)
    for line in joined.splitlines():
        word, *rest = line.split()
        yield word.upper(), re.sub(r"^(--\S+ )+", "", " ".join(rest))


def pip_arguments(written: str) -> tuple[list[str], list[str]]:
    """The requirements, and the requirements files."""
    requirements, named_files = [], []
    arguments = iter(files.words(written.replace("--requirement=", "-r ")))
    for argument in arguments:
        if argument in ("-r", "--requirement"):
            named_files.append(next(arguments, ""))
        elif argument in OPTIONS_WITH_VALUE:
            next(arguments, "")
        elif not argument.startswith("-") and not NOT_NEEDED.fullmatch(argument):
            requirements.append(re.sub(f"[=<>~]+{variables.UNKNOWN}$", "", argument))
    return requirements, named_files


def is_from_index(requirement: str) -> bool:
    """Not a path in the image, and with no login in it."""
    is_named = re.match(r"[A-Za-z][\w.-]*($|[\[=<>~!; ])|git\+https://|https://", requirement)
    return bool(is_named) and variables.UNKNOWN not in requirement and not re.search(r"://[^/]*@", requirement)


def source_of(name: str, copies: list[Mount], context: Path) -> Path:
    """The project's file that has this name in the image."""
    for copy in copies:
        if copy.path and posixpath.basename(name) in (posixpath.basename(copy.target), copy.path.name):
            return copy.path
        if copy.path and name.startswith(f"{copy.target}/") and os.path.isdir(copy.path):
            return copy.path / name.removeprefix(f"{copy.target}/")
    return context / name if not name.startswith("/") else context / posixpath.basename(name)


def run(script: str, context: Path, added: Additions) -> None:
    is_apart = False
    for command in map(str.strip, re.split(r"&&|\|\||; ", script)):
        if NEW_ENVIRONMENT.match(command) or re.match(r"(source|\.) \S*activate", command):
            is_apart = True
        elif command == "deactivate":
            is_apart = False
        elif pip := PIP.fullmatch(command):
            requirements, names = pip_arguments(pip[2])
            paths = [source_of(name, added.copies, context) for name in names]
            if is_apart or "env" in (pip[1] or "") or re.search(r"--python[ =]\S*env", command):
                added.apart += [*requirements, *(line for path in paths for line in files.lines(path))]
                continue
            added.requirements += filter(is_from_index, requirements)
            added.requirement_files += paths
            if not all(map(is_from_index, requirements)) or re.search(r"(^| )-e |index-url", pip[2]):
                added.left.append("pip install from a path or another index")
        elif apt := APT.fullmatch(command):
            names = [word.partition("=")[0] for word in files.words(apt[1])]
            added.packages += [name for name in names if re.fullmatch(r"[a-z0-9][a-z0-9.+-]+", name)]
        elif command and not TIDYING.match(command):
            # Only its start: the rest may hold a token.
            added.left.append(re.sub(r"^([\w./-]*( [a-z]+\b(?![:=]))?).*", r"\1", command) or "a shell step")


def read(path: Path, context: Path) -> Additions:
    added = Additions()
    folder = "/opt/airflow"
    values = {"AIRFLOW_HOME": folder}
    for word, written in instructions(path):
        rest = variables.fill_in(written, values)
        parts = files.words(rest)
        if word in ("ENV", "ARG") and parts:
            pairs = (
                [part.partition("=")[::2] for part in parts] if "=" in parts[0] else [(parts[0], " ".join(parts[1:]))]
            )
            values |= {name: value for name, value in pairs if value}
            if word == "ENV":
                added.environment |= pairs
        elif word == "WORKDIR":
            folder = posixpath.join(folder, rest)
        elif word in ("COPY", "ADD") and parts:
            for source in parts[:-1]:
                if os.path.exists(context / source):
                    target = posixpath.normpath(posixpath.join(folder, parts[-1]))
                    added.copies.append(Mount(source, target, context / source))
                elif "*" not in source:
                    added.left.append(f"{word} to {parts[-1]}")
        elif word == "RUN":
            run(rest, context, added)
        elif word == "ENTRYPOINT":
            added.left.append(word)
    return added
