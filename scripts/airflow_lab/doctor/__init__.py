"""Finds what is wrong with the machine, the lab or the DAG folder, and says how to fix it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from airflow_lab.airflow import advice, declared, parsing
from airflow_lab.cluster import compose, engine, environment, throwaway
from airflow_lab.doctor import imports
from airflow_lab.errors import LabError
from airflow_lab.hints import command
from airflow_lab.lab import Lab
from airflow_lab.project import survey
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
            found |= {(path, number, fix) for pattern, fix in HABITS.items() if re.search(pattern, statement)}
    for path, number, text in sorted(found):
        yield f"{path.relative_to(project.root)}:{number}: {text}"


def skipped_files(project: Project, known: set[str] | None) -> Iterator[str]:
    """`known` is the files that hold a DAG or an import error, where they were imported to find out."""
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


def unserved_queues(project: Project, of_parsed_tasks: set[str]) -> Iterator[str]:
    """Reading the code also covers files that were not imported, and parsing it covers names that are computed."""
    named = of_parsed_tasks | survey.queues_named([project.dags, project.plugins, *project.folders])
    if missing := sorted(named - {*project.config.all_queues}):
        yield f"No worker serves the queue(s) {', '.join(missing)}. {advice.for_queues(project, missing)}"


def unimported(lab: Lab, why: str) -> Iterator[str]:
    lab.reporter.say(f"Imports and pools were not examined: {why}")
    yield from skipped_files(lab.project, None)
    yield from unserved_queues(lab.project, set())


def stopped_lab(lab: Lab) -> Iterator[str]:
    project, say = lab.project, lab.reporter.say
    try:
        if not (image := throwaway.built_image(lab.cluster)):
            yield from unimported(lab, f"this project's image is not built yet. {command('up')} builds it.")
            return
        lab.reporter.waiting("Importing the DAG files")
        found = imports.run(project, image)
    except LabError as error:
        yield str(error)
        yield from unimported(lab, "the DAG files could not be imported.")
        return
    say("The lab is not running: the DAG files were imported without .env or a network, and pools were not examined.")
    for file, trace in sorted(found.errors.items()):
        if lack := imports.lacking(project, file, trace):
            say(
                f"{project.name_of(project.dags / file)} was not examined to its end: it {lack}, and stopped at "
                f"`{trace.strip().splitlines()[-1][:200]}`. Ask again after {command('up')}."
            )
        else:
            yield parsing.describe_import_error(project, {"filename": file, "stacktrace": trace})
    yield from skipped_files(project, found.files | found.errors.keys())
    yield from unserved_queues(project, found.queues)


def running_lab(lab: Lab) -> Iterator[str]:
    project, containers = lab.project, lab.cluster.containers()
    down = [item for item in lab.health.survey(containers) if item.problem]
    for item in down:
        yield f"{item.name} is {item.state}. Run {command('heal')}; {command('logs', service=item.name)} shows why."
    if down:
        yield from unimported(lab, "a part of the lab is down.")
        return
    declared.apply(lab.cluster, lab.api, lab.metadata, only_if_changed=True)
    lab.parser.refresh_all(containers)
    yield from (parsing.describe_import_error(project, error) for error in lab.metadata.query("import_errors"))
    yield from skipped_files(project, {row["file"] for row in lab.metadata.query("parsed_files")})
    yield from unserved_queues(project, {row["queue"] for row in lab.metadata.query("queues_of_tasks")})
    for row in lab.metadata.query("tasks_without_pool"):
        yield (
            f"{row['dag_id']}.{row['task']} would never run: there is no pool {row['pool']!r}. "
            "Declare it in a file that `objects` in lab.toml names."
        )


def examine(lab: Lab) -> Iterator[str]:
    """Yields the problems. What is worth knowing and is no problem goes to the lab's reporter."""
    for name, why in environment.set_aside(lab.project, lab.cluster.settings, lab.cluster.stand_ins).items():
        lab.reporter.say(f"{name} is set aside: {why}.")
    yield from airflow_2_habits(lab.project)
    if trouble := list(machine(lab.project)):
        yield from trouble
        yield from unimported(lab, "the lab cannot run on this machine as it is.")
    elif any(container.running for container in lab.cluster.containers()):
        yield from running_lab(lab)
    else:
        yield from stopped_lab(lab)
