"""Works out `requirements`, `packages` and `dbt`."""

import re
import tomllib
from pathlib import Path
from typing import Any

from airflow_lab.project.survey import dockerfile, files
from airflow_lab.project.survey.code import Code
from airflow_lab.project.survey.dockerfile import Additions
from airflow_lab.project.survey.layout import Layout

REQUIREMENT_FILES = ("compose/requirements.txt", "requirements/requirements.txt", "requirements.txt")
PROVIDER = re.compile(r"airflow\.providers\.((?:(?:apache|atlassian|cncf|common|dbt|microsoft)\.)?[a-z]\w*)")
IN_THE_IMAGE = {"standard", "postgres", "common.sql", "common.io", "common.compat", "smtp", "http", "celery"}
# Libraries that DAGs often get from their base image, or that were installed by hand.
LIBRARIES = {"cosmos": "astronomer-cosmos", "dagfactory": "dag-factory", "minio": "minio", "bs4": "beautifulsoup4"}
DECORATORS = {"docker": "docker", "kubernetes": "cncf.kubernetes", "pyspark": "apache.spark"}
DBT_COMMAND = re.compile(r"\bdbt (run|build|test|seed|snapshot|deps|debug)\b|/bin/dbt\b")
LABS_DBT_PATHS = re.compile(r"((/opt/airflow|/usr/local/airflow)?/dbt_venv|/opt/venv/dbt|/usr/local)/bin/dbt")
LABS_DBT = {"dbt-core", "dbt-postgres"}


def name_of(requirement: str) -> str:
    return re.sub(r"[_.]", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def all_lines(path: Path, depth: int = 3) -> list[str]:
    """With those of the files that it brings in by -r."""
    lines = files.lines(path)
    more = [match[1] for line in lines if depth and (match := re.match(r"-r\s*(\S+)", line))]
    return lines + [line for name in more for line in all_lines(path.parent / name, depth - 1)]


def from_pyproject(layout: Layout) -> list[str]:
    path = layout.first("pyproject.toml")
    try:
        project = files.mapping(tomllib.loads(files.read(path)).get("project")) if path else {}
    except tomllib.TOMLDecodeError:
        return []
    listed = map(str, files.listed(project.get("dependencies")))
    return [line for line in listed if dockerfile.is_from_index(line) and not dockerfile.NOT_NEEDED.fullmatch(line)]


def imported_but_unnamed(code: Code, named: list[str], *, has_s3: bool) -> list[str]:
    providers = {match[1] for name in code.imports if (match := PROVIDER.match(name))}
    decorators = {call.name.rpartition("task.")[2] for call in code.calls if "task." in call.name}
    providers |= {provider for decorator, provider in DECORATORS.items() if decorator in decorators}
    providers -= IN_THE_IMAGE | ({"amazon"} if has_s3 else set())
    wanted = [name_of(f"apache-airflow-providers-{provider}") for provider in sorted(providers)]
    wanted += [package for module, package in LIBRARIES.items() if code.imported(module)]
    return [package for package in wanted if package not in map(name_of, named)]


def for_python(layout: Layout, added: Additions) -> tuple[list[Path], list[str]]:
    """The project's requirements files, and what it names outside them."""
    paths, lines = list(added.requirement_files), list(added.requirements)
    for service in layout.airflow:
        commands = re.findall(r"pip3? install ([^&;|\n\"']*)", service.command)
        for written in (service.environment.get("_PIP_ADDITIONAL_REQUIREMENTS", ""), *commands):
            requirements, names = dockerfile.pip_arguments(written)
            lines += filter(dockerfile.is_from_index, requirements)
            paths += [dockerfile.source_of(name, list(service.mounts), service.file.parent) for name in names]
    paths = [path for path in paths if files.lines(path) and layout.name(path)]
    # Astro's image installs requirements.txt with no line in the Dockerfile.
    if (not paths or layout.is_astro) and (usual := layout.first(*REQUIREMENT_FILES)):
        paths.insert(0, usual)
    is_said = paths or lines or (layout.root / REQUIREMENT_FILES[0]).is_file()
    return paths, list(dict.fromkeys(lines if is_said else from_pyproject(layout)))


def dbt_notes(code: Code, apart: list[str]) -> list[str]:
    notes = ["dbt is installed for Postgres, in an environment of its own."]
    if adapters := [name for name in map(name_of, apart) if name.startswith("dbt-") and name not in LABS_DBT]:
        notes.append(f"Not installed with it: {files.some(adapters)}.")
    paths = (match[0] for _, text in code.strings if (match := re.search(r"/[\w./-]*/bin/dbt\b", text)))
    if path := next((path for path in paths if not LABS_DBT_PATHS.fullmatch(path)), None):
        notes.append(f"DAGs expect dbt at {path}, but the lab's is /opt/airflow/dbt_venv/bin/dbt.")
    return notes


def find(layout: Layout, added: Additions, code: Code, notes: list[str], *, has_s3: bool) -> dict[str, Any]:
    paths, lines = for_python(layout, added)
    in_files = [line for path in paths for line in all_lines(path)]
    runs_dbt = code.imported("cosmos") or any(DBT_COMMAND.search(text) for _, text in code.strings)
    dbt_packages = {name for name in map(name_of, [*lines, *in_files]) if name.startswith("dbt-")}
    # A project that installs dbt beside Airflow keeps that, unless the lab's own can take its place.
    dbt = (runs_dbt or "dbt-" in " ".join(added.apart)) and dbt_packages <= LABS_DBT - set(map(name_of, in_files))
    if dbt:
        lines = [line for line in lines if name_of(line) not in LABS_DBT]
        notes += dbt_notes(code, added.apart)
    if others := [name for name in map(name_of, added.apart) if not name.startswith("dbt-")]:
        notes.append(f"The Dockerfile's further Python environment, with {files.some(others)}, is not built.")
    if unnamed := imported_but_unnamed(code, [*lines, *in_files], has_s3=has_s3):
        notes.append(f"Added, because DAGs import them: {files.some(unnamed)}.")

    names = list(dict.fromkeys(str(layout.name(path)) for path in paths))
    lines += unnamed
    requirements = names[0] if len(names) == 1 and not lines else [*(f"-r {name}" for name in names), *lines]
    if requirements:
        notes.append(f"Python packages: {files.some([*names, *map(name_of, lines)])}.")
    if any(re.search(r"^apache-airflow(\[.*\])?\s*==|/constraints-\d", line) for line in in_files):
        notes.append(f"{names[0]} asks for one version of Airflow, and the lab has its own.")

    path = layout.first("packages.txt")
    packages: str | list[str] | None = layout.name(path) if path else None
    if added.packages:
        packages = list(dict.fromkeys([*(files.lines(path) if path else []), *added.packages]))
    if packages:
        notes.append(f"Debian packages: {files.some(files.listed(packages))}.")
    return {"requirements": requirements, "packages": packages, "dbt": dbt}
