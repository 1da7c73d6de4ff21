"""A project: a folder with a lab.toml, and where things are in it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airflow_lab.errors import LabError
from airflow_lab.files import turn
from airflow_lab.project import config, leftovers
from airflow_lab.project.config import Config, listed
from airflow_lab.reporting import Reporter

STATE = ".lab"


@dataclass(frozen=True)
class Project:
    root: Path
    config: Config

    @classmethod
    def find(cls, start: Path) -> Self:
        """Reads the project that holds this folder."""
        for folder in (start.resolve(), *start.resolve().parents):
            leftovers.refuse(folder)
            if (folder / config.FILE).is_file():
                return cls(folder, config.read(folder))
        raise LabError(f"There is no {config.FILE} in {start} or above it. `airflow-lab init` writes one.")

    @property
    def dags(self) -> Path:
        return self.root / self.config.dags

    @property
    def plugins(self) -> Path:
        return self.root / self.config.plugins

    @property
    def local_settings(self) -> Path:
        """The folder in which Airflow looks for airflow_local_settings.py."""
        return self.root / "config"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def folders(self) -> list[Path]:
        """`folders` in lab.toml."""
        return [self.root / entry.partition(":")[0] for entry in self.config.folders]

    @property
    def env_file(self) -> Path:
        return self.root / ".env"

    @property
    def state(self) -> Path:
        return self.root / STATE

    @property
    def private_env(self) -> Path:
        """Holds the generated ports and passwords where git tracks .env. It is read after .env."""
        return self.state / "private.env"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def shared(self) -> Path:
        """Faults, worker heartbeats and the last drill: what the host and the containers tell each other."""
        return self.state / "shared"

    @property
    def unpacked(self) -> Path:
        """The package's own files for the cluster, where Docker can mount them."""
        return self.state / "cluster"

    @property
    def seal(self) -> Path:
        """The Compose file that closes a sandbox's network. A user's own lab has none."""
        return self.state / "seal.json"

    @property
    def is_sandbox(self) -> bool:
        return self.origin_note.exists()

    @property
    def origin_note(self) -> Path:
        return self.state / "origin.txt"

    @property
    def user_folder(self) -> Path:
        """The folder itself or, for a sandbox, the one that it is a copy of. Images are built from there."""
        return Path(os.fsdecode(self.origin_note.read_bytes())) if self.is_sandbox else self.root

    @property
    def how_to_add_a_package(self) -> str:
        if isinstance(self.config.requirements, list):
            return f"add it to `requirements` in {config.FILE}"
        if self.existing(self.config.requirements):
            return f"add it to {self.config.requirements}"
        return f'put requirements = ["its-name"] at the top of {config.FILE}'

    def is_state(self, path: Path) -> bool:
        """Whether the lab made it while it ran. A drill starts from a copy of that, and the fixture without it."""
        return (path.is_relative_to(self.data) and self.data not in self.folders) or path.is_relative_to(self.state)

    def existing(self, names: str | list[str]) -> list[Path]:
        """The files that a key of lab.toml names, without the usual ones that this project does not have."""
        return [path for name in listed(names) if (path := self.root / name).is_file()]

    def name_of(self, path: Path) -> str:
        """A path as the user knows it."""
        return path.relative_to(self.root).as_posix()

    def make_state_folder(self) -> None:
        if not (self.state / ".gitignore").exists():
            self.state.mkdir(mode=0o700, exist_ok=True)
            # It holds secrets, so it ignores itself whatever the project's own .gitignore says.
            (self.state / ".gitignore").write_text("*\n")

    def make_folders(self) -> None:
        """Before Docker does: it would make them as root."""
        self.make_state_folder()
        shared = [self.shared / name for name in ("workers", "faults/armed", "faults/fired")]
        for folder in (self.dags, self.data, self.logs, *shared):
            folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def lock(self, name: str, reporter: Reporter) -> Iterator[None]:
        """Makes commands that do the same kind of work on this project take turns."""
        self.make_state_folder()
        with turn(self.state / f"{name}.lock", f"another command to finish ({name})", reporter):
            yield
