"""Finds what is wrong with the machine, the lab or the DAG folder, and says how to fix it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from airflow_lab.airflow import declared, parsing
from airflow_lab.cluster import compose, engine
from airflow_lab.errors import LabError
from airflow_lab.hints import command
from airflow_lab.lab import Lab
from airflow_lab.project.folder import Project

# Ruff knows most Airflow 2 habits. For these, it has no replacement to offer or does not see them.
HABITS = {
    r"\bdays_ago\(": 'Replace `days_ago(n)` with a fixed date, or `pendulum.today("UTC").add(days=-n)`.',
    r"\bprovide_context\s*=": "Leave out `provide_context`: the context is always passed.",
    r"\bexecution_date\b": "`execution_date` is gone in Airflow 3. Use `logical_date`.",
    r"\bimport\b.*\bPostgresOperator\b": "`PostgresOperator` is gone. Use `SQLExecuteQueryOperator`, with `conn_id`, "
    "from `airflow.providers.common.sql.operators.sql`.",
}


def machine(project: Project) -> Iterator[str]:
    try:
        engine.require_room(project.root)
        compose.program()
    except LabError as error:
        yield str(error)


def python_files(project: Project) -> dict[Path, str]:
    paths = [
        path
        for top in (project.dags, project.plugins)
        for path in parsing.walk(top)
        if path.suffix == ".py" and path.is_file()
    ]
    return {path: path.read_text(errors="replace") for path in sorted(paths)}


def airflow_2_habits(project: Project) -> Iterator[str]:
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--preview", "--select=AIR3"]
    folders = [str(folder) for folder in (project.dags, project.plugins) if folder.is_dir()]
    result = subprocess.run(
        [*ruff, "--output-format=json", *(folders or ["-"])], input=b"", capture_output=True, timeout=120
    )
    found: set[tuple[Path, int, str]] = set()
    for item in json.loads(result.stdout or "[]"):
        fix = (item.get("fix") or {}).get("message") or ""
        # Ruff calls a name "removed" and, in the same breath, says that it still works.
        message = re.sub(r"is removed in Airflow 3.0; It still works.*", "is deprecated", item["message"])
        found.add((Path(item["filename"]), item["location"]["row"], f"{message.rstrip('.')}. {fix}".strip()))
    for path, text in python_files(project).items():
        for number, line in enumerate(text.splitlines(), 1):
            statement = line.partition("#")[0]
            found |= {(path, number, advice) for pattern, advice in HABITS.items() if re.search(pattern, statement)}
    for path, number, advice in sorted(found):
        yield f"{path.relative_to(project.root)}:{number}: {advice}"


def skipped_files(project: Project, known: set[str] | None) -> Iterator[str]:
    """`known` is the files that hold a DAG or an import error, where the lab is up to say so."""
    files = python_files(project)
    for path, text in files.items():
        if not path.is_relative_to(project.dags) or path.name == "__init__.py":
            continue
        name = path.relative_to(project.dags).as_posix()
        imported = re.compile(rf"(?m)^\s*(from|import)\s.*\b{re.escape(path.stem)}\b")
        if name in (known or ()) or any(imported.search(other) for at, other in files.items() if at != path):
            continue
        if not ("airflow" in text.lower() and re.search("(?i)dag|asset", text)):
            words = 'both the words "airflow" and "dag"'
            yield f"{project.name_of(path)} is skipped: Airflow parses only files that contain {words}."
        elif known is not None and re.search(r"@dag\b|\bDAG\(", text):
            yield (
                f"{project.name_of(path)} gives Airflow no DAG. Call its @dag function at the top level, check that "
                "no other file has the same dag_id, and that .airflowignore does not list it."
            )


def running_lab(lab: Lab) -> Iterator[str]:
    project, containers = lab.project, lab.cluster.containers()
    down = [item for item in lab.health.survey(containers) if item.problem]
    for item in down:
        yield f"{item.name} is {item.state}. Run {command('heal')}; {command('logs', service=item.name)} shows why."
    if down:
        yield from skipped_files(project, None)
        return
    declared.apply(lab.cluster, lab.api, lab.metadata, only_if_changed=True)
    lab.parser.refresh_all(containers)
    yield from (parsing.describe_import_error(project, error) for error in lab.metadata.query("import_errors"))
    yield from skipped_files(project, {row["file"] for row in lab.metadata.query("parsed_files")})
    for row in lab.metadata.query("tasks_without_pool"):
        yield (
            f"{row['dag_id']}.{row['task']} would never run: there is no pool {row['pool']!r}. "
            "Declare it in a file that `objects` in lab.toml names."
        )


def examine(lab: Lab) -> Iterator[str]:
    yield from airflow_2_habits(lab.project)
    trouble = list(machine(lab.project))
    yield from trouble
    if trouble or not any(container.running for container in lab.cluster.containers()):
        lab.reporter.say("The lab is not running, so imports and pools were not examined.")
        yield from skipped_files(lab.project, None)
    else:
        yield from running_lab(lab)
