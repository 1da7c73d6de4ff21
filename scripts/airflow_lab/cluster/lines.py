"""The lines of a requirements or packages file, each with its place, so that a message can point at it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.cluster.network import without_logins
from airflow_lab.errors import LabError
from airflow_lab.files import read_text

# A file, or lines that lab.toml itself lists.
Given = Path | list[str] | None


@dataclass(frozen=True)
class Line:
    text: str
    place: str
    """Such as "requirements.txt, line 3"."""

    def __str__(self) -> str:
        return f"{self.place}: {without_logins(self.text)}"


def shown(path: Path, root: Path) -> str:
    return os.path.relpath(path, root)


def text_of(path: Path, name: str | None = None) -> str:
    try:
        return read_text(path)
    except OSError as error:
        raise LabError(f"{name or path} cannot be read: {error.strerror}. Correct the file or its name.") from None


def read(path: Given, root: Path) -> list[Line]:
    """Without comments and empty lines. As for pip, a line that ends in a backslash goes on in the next."""
    if not isinstance(path, Path):
        return [Line(text.strip(), "lab.toml") for text in path or () if text.strip()]
    name = shown(path, root)
    found: list[Line] = []
    goes_on = False
    for number, raw in enumerate(text_of(path, name).split("\n"), start=1):
        text = " ".join(re.sub(r"(^|\s)#.*", "", raw).split())
        line = Line(text, f"{name}, line {number}")
        if goes_on:
            start = found.pop()
            line = Line(f"{start.text} {text}", start.place)
        goes_on = text.endswith("\\")
        found.append(Line(line.text.removesuffix("\\").strip(), line.place))
    return [line for line in found if line.text]


def debian_packages(path: Given, root: Path) -> list[Line]:
    """One for each package in Astro's packages.txt, where a line may name several."""
    packages = [Line(name, line.place) for line in read(path, root) for name in line.text.split()]
    for package in packages:
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:\w+)?(=[\w.+:~*-]+)?", package.text):
            raise LabError(f"{package} is not the name of a Debian package. Write one a line, such as libpq-dev.")
    return packages
