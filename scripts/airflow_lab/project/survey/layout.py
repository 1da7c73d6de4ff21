"""Finds where a project keeps its DAGs, and which of its other folders Airflow needs."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.project.survey import files
from airflow_lab.project.survey.code import Code
from airflow_lab.project.survey.compose import Mount, Service
from airflow_lab.project.survey.variables import UNKNOWN

HOME = "/opt/airflow"
OTHER_HOMES = re.compile(r"^/usr/local/airflow(?=/|$)")
MAKES_A_DAG = re.compile(r"(?m)^\s*@(\w+\.)?(dag|asset)\b|^[^#\n]*\b(DAG|DbtDag|load_yaml_dags)\(")
# Of what a project mounts or copies, these reach the lab in another way, or are the lab's own.
OWN_TARGETS = re.compile(rf"{HOME}/(dags|plugins|logs|requirements|startup)|/tmp|/etc/(localtime|timezone)")
SYSTEM_FOLDERS = re.compile(r"site-packages|^/(etc|bin|opt|usr|home|opt/(venv|lab)\b.*|usr/(local/)?(bin|lib))$")
KNOWN_FILES = re.compile(
    r".*requirements.*|packages\.txt|pyproject\.toml|.*\.lock|\.env|(webserver_config|.*passwords).*"
)


@dataclass(frozen=True)
class Layout:
    root: Path
    dags: Path | None
    # The project's counterpart of Airflow's home, where plugins/, include/ and requirements.txt usually are.
    home: Path
    # Airflow's services first, as Compose has them, then those beside them.
    services: list[Service]

    @property
    def airflow(self) -> list[Service]:
        """Set-up services mount and set things that tasks never see. The worker is last, so that it wins."""
        running = [s for s in self.services if s.kind == "airflow" and not re.search(r"init|cli\b|flower", s.name)]
        return sorted(running, key=lambda service: ("worker" in service.name, "scheduler" in service.name))

    @property
    def is_astro(self) -> bool:
        signs = (self.home / ".astro", self.home / "airflow_settings.yaml")
        return any(map(os.path.exists, signs)) or bool(re.search("FROM .*astro", files.read(self.home / "Dockerfile")))

    def name(self, path: Path) -> str | None:
        return files.name_in(self.root, path)

    def first(self, *names: str) -> Path | None:
        """The first of these files that has any content, in the home or at the top."""
        paths = (folder / name for folder in (self.home, self.root) for name in names)
        return next((path for path in paths if files.lines(path) and self.name(path)), None)


def dag_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        text = files.read(path) if path.suffix == ".py" else ""
        if re.search("airflow|cosmos|dagfactory", text) and MAKES_A_DAG.search(text):
            yield path


def has_dags(root: Path) -> bool:
    return any(dag_files(files.walk(root, ".py")))


def dag_folders(root: Path, paths: list[Path]) -> list[Path]:
    """The likeliest first: one named dags, near the top, with many DAGs."""
    counts: Counter[Path] = Counter()
    for path in dag_files(paths):
        named = [folder for folder in path.parents if folder.name.lower() == "dags" and root in folder.parents]
        counts[named[-1] if named else path.parent] += 1
    # Where DAGs are made by a factory, no file shows the usual signs.
    if any(root / "dags" in path.parents for path in paths):
        counts[root / "dags"] += 0
    found = sorted(counts, key=lambda folder: (folder.name.lower() != "dags", len(folder.parts), -counts[folder]))
    # DAGs in pipelines/a/ and pipelines/b/ share the folder pipelines/.
    if len(found) > 1 and found[0].name.lower() != "dags" and (shared := Path(os.path.commonpath(found))) != root:
        return [shared]
    return found


def in_lab(target: str) -> str:
    return OTHER_HOMES.sub(HOME, target)


def mounted_dags(root: Path, services: list[Service]) -> Path | None:
    for service in services:
        target = in_lab(service.environment.get("AIRFLOW__CORE__DAGS_FOLDER", f"{HOME}/dags")).rstrip("/")
        for mount in sorted(service.mounts, key=lambda mount: -len(mount.target)):
            if service.kind == "airflow" and mount.path and Path(target).is_relative_to(in_lab(mount.target)):
                name = files.name_in(root, mount.path / Path(target).relative_to(in_lab(mount.target)))
                if name and os.path.isdir(root / name):
                    return root / name
    return None


def find(root: Path, paths: list[Path], compose: dict[Path, list[Service]], notes: list[str]) -> Layout:
    folders = dag_folders(root, paths)
    dags = next(iter(folders), None)
    with_airflow = [file for file, services in compose.items() if any(s.kind == "airflow" for s in services)]
    main = None
    for file in with_airflow:
        mounted = mounted_dags(root, compose[file])
        # A Compose file further down may belong to an example, with DAGs of its own.
        if (
            file.parent == root
            or mounted == dags
            or dags != root / "dags"
            or (not mounted and file.parent.parent == root)
        ):
            main, dags = file, mounted or dags
            break
    if dags == root:
        notes.append("The DAGs are in the project's top folder, which cannot be the DAG folder. Move them to dags/.")
        dags = None
    elif dags:
        notes.append(f"DAGs are in {dags.relative_to(root)}/.")
        rivals = [folder for folder in folders if folder.name == "dags" or dags.name != "dags"]
        if others := [f"{folder.relative_to(root)}/" for folder in rivals if not folder.is_relative_to(dags)]:
            notes.append(f"A lab has one DAG folder, so these are left out: {files.some(others)}.")
    home = dags.parent if dags else root
    chosen = [main] if main else []
    for file in compose:
        is_override = ".override." in file.name and file.parent == (main.parent if main else home)
        is_near = file.parent == home or len(file.relative_to(root).parts) <= 2
        if file != main and (is_override or (is_near and file not in with_airflow)):
            chosen.append(file)
    if chosen:
        notes.append(f"Read {files.some(str(file.relative_to(root)) for file in chosen)}, which the lab does not run.")
    return Layout(root, dags, home, [service for file in chosen for service in compose[file]])


def is_wanted(folder: Path, code: Code) -> bool:
    mention = re.compile(rf"(^|/){re.escape(folder.name)}(/|$|\s)")
    return code.imported(folder.name) or any(mention.search(text) for _, text in code.strings if "/" in text)


def beside_the_dags(layout: Layout, code: Code) -> list[Mount]:
    """Astro copies the whole project into Airflow's home, and without containers the project is that home."""
    return [
        Mount(folder.name, f"{HOME}/{folder.name}", folder)
        for parent in dict.fromkeys([layout.home, layout.root])
        for folder in files.subfolders(parent)
        if folder not in (layout.dags, layout.home) and folder.name != "airflow"
        if folder.name == "include" or is_wanted(folder, code)
    ]


def taken_apart(layout: Layout, mounts: Iterable[Mount]) -> Iterator[Mount]:
    """The whole project, or the whole of Airflow's home, cannot be mounted, but each folder in it can."""
    for mount in mounts:
        target = in_lab(mount.target)
        if mount.path and layout.name(mount.path) and (layout.name(mount.path) == "." or target == HOME):
            if os.path.isfile(mount.path):
                yield Mount(mount.source, f"{target}/{mount.path.name}", mount.path)
            yield from (Mount(path.name, f"{target}/{path.name}", path) for path in files.subfolders(mount.path))
        elif target:
            yield Mount(mount.source, target, mount.path)


def folders(layout: Layout, mounts: Iterable[Mount], notes: list[str]) -> dict[str, str]:
    """From each path in the containers to the project's folder that belongs there."""
    found: dict[str, str] = {}
    for mount in taken_apart(layout, mounts):
        name = layout.name(mount.path) if mount.path else None
        if OWN_TARGETS.fullmatch(mount.target) and mount.target != f"{HOME}/plugins":
            continue
        if mount.source.endswith((".sock", ".socket")):
            notes.append(f"The socket {mount.source} is not mounted, so tasks that need it will fail.")
        elif UNKNOWN in mount.source + mount.target or not mount.target.startswith("/"):
            notes.append(f"{mount.source.replace(UNKNOWN, '$...')} is not mounted: its path is not known in full.")
        elif not mount.path:
            notes.append(f"The volume at {mount.target} is not taken over. To keep its files, add to `folders`.")
        elif not name:
            notes.append(f"{mount.source} is outside the project, and is not mounted at {mount.target}.")
        elif not os.path.isdir(mount.path) and (mount.path.suffix or os.path.exists(mount.path)):
            if not KNOWN_FILES.fullmatch(mount.path.name):
                notes.append(f"The single file {name} is not mounted: `folders` takes only folders.")
        elif SYSTEM_FOLDERS.search(mount.target):
            notes.append(f"{name}/ is not mounted at {mount.target}, where it would hide the image's own files.")
        elif any(part.startswith(".") for part in Path(name).parts) and Path(name).name != ".dbt":
            notes.append(f"{name}/ is not mounted, since hidden folders often hold credentials.")
        else:
            found.setdefault(mount.target, name)
    return found


def entries(layout: Layout, by_target: dict[str, str]) -> list[str]:
    """The value of `folders`, without what is in its place already."""
    always = {f"{HOME}/data": "data", f"{HOME}/config": "config"}
    if layout.dags:
        always[f"{HOME}/dags"] = layout.dags.relative_to(layout.root).as_posix()
    found = []
    for target, name in by_target.items():
        is_there = always.get(target) == name or any(
            target.startswith(f"{above}/") and source + target.removeprefix(above) == name
            for above, source in (always | by_target).items()
        )
        if not is_there and target != f"{HOME}/plugins":
            found.append(name if target == f"{HOME}/{name}" else f"{name}:{target}")
    return found
