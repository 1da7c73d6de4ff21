"""Finds what is wrong with the machine, the lab or the DAG folder, and says how to fix it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from airflow_lab import code, declarations, health, pools
from airflow_lab.docker import compose, engine
from airflow_lab.errors import LabError
from airflow_lab.home import Home
from airflow_lab.lab import Lab

# Ruff knows most Airflow 2 habits. For these, it has no replacement to offer or does not see them.
HABITS = {
    r"\bdays_ago\(": 'Replace `days_ago(n)` with a fixed date, or `pendulum.today("UTC").add(days=-n)`.',
    r"\bprovide_context\s*=": "Leave out `provide_context`: the context is always passed.",
    r"\bexecution_date\b": "`execution_date` is gone in Airflow 3. Use `logical_date`.",
    r"\bimport\b.*\bPostgresOperator\b": "`PostgresOperator` is gone. Use `SQLExecuteQueryOperator`, with `conn_id`, "
    "from `airflow.providers.common.sql.operators.sql`.",
}
TASK_POOLS = """
    SELECT DISTINCT d.dag_id, task ->> 'task_id' AS task,
        coalesce(task ->> 'pool', task #>> '{partial_kwargs,pool}') AS pool
    FROM dag d,
        LATERAL (SELECT data FROM serialized_dag s WHERE s.dag_id = d.dag_id ORDER BY created_at DESC LIMIT 1) s,
        jsonb_path_query(s.data::jsonb, '$.dag.tasks[*].__var') AS task
    WHERE NOT d.is_stale ORDER BY 1, 2
"""


def machine(home: Home) -> Iterator[str]:
    try:
        engine.require_room(home.root)
        compose.program()
    except LabError as error:
        yield str(error)


def python_files(home: Home) -> dict[Path, str]:
    paths = [
        path for top in (home.dags, home.plugins) for path in code.walk(top) if path.suffix == ".py" and path.is_file()
    ]
    return {path: path.read_text(errors="replace") for path in sorted(paths)}


def airflow_2_habits(home: Home) -> Iterator[str]:
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--preview", "--select=AIR3"]
    result = subprocess.run([*ruff, "--output-format=json", home.dags, home.plugins], capture_output=True, timeout=120)
    found: set[tuple[Path, int, str]] = set()
    for item in json.loads(result.stdout or "[]"):
        fix = (item.get("fix") or {}).get("message") or ""
        # Ruff calls a name "removed" and, in the same breath, says that it still works.
        message = re.sub(r"is removed in Airflow 3.0; It still works.*", "is deprecated", item["message"])
        found.add((Path(item["filename"]), item["location"]["row"], f"{message.rstrip('.')}. {fix}".strip()))
    for path, text in python_files(home).items():
        for number, line in enumerate(text.splitlines(), 1):
            statement = line.partition("#")[0]
            found |= {(path, number, advice) for pattern, advice in HABITS.items() if re.search(pattern, statement)}
    for path, number, advice in sorted(found):
        yield f"{path.relative_to(home.root)}:{number}: {advice}"


def skipped_files(home: Home, known: set[str] | None) -> Iterator[str]:
    """`known` is the files that hold a DAG or an import error, where the lab is up to say so."""
    files = python_files(home)
    for path, text in files.items():
        if not path.is_relative_to(home.dags) or path.name == "__init__.py":
            continue
        name = path.relative_to(home.dags).as_posix()
        imported = re.compile(rf"(?m)^\s*(from|import)\s.*\b{re.escape(path.stem)}\b")
        if name in (known or ()) or any(imported.search(other) for at, other in files.items() if at != path):
            continue
        if not ("airflow" in text.lower() and re.search("(?i)dag|asset", text)):
            yield f'dags/{name} is skipped: Airflow parses only files that contain both the words "airflow" and "dag".'
        elif known is not None and re.search(r"@dag\b|\bDAG\(", text):
            yield (
                f"dags/{name} gives Airflow no DAG. Call its @dag function at the top level, check that no other "
                "file has the same dag_id, and that .airflowignore does not list it."
            )


def running_lab(lab: Lab) -> Iterator[str]:
    containers = lab.containers()
    down = [item for item in health.survey(lab, containers) if item.problem]
    for item in down:
        yield f"{item.name} is {item.problem}. Run `make heal`; `make logs SERVICE={item.name}` shows why."
    if down:
        yield from skipped_files(lab.home, None)
        return
    pools.apply(lab)
    code.refresh_all(lab, containers)
    yield from map(code.describe_import_error, lab.metadata.rows("SELECT filename, stacktrace FROM import_error"))
    yield from skipped_files(lab.home, {row["file"] for row in lab.metadata.rows(code.PARSED)})
    existing = {row["pool"] for row in lab.metadata.rows("SELECT pool FROM slot_pool")}
    for row in lab.metadata.rows(TASK_POOLS):
        if row["pool"] and row["pool"] not in existing:
            task = f"{row['dag_id']}.{row['task']}"
            yield f"{task} would never run: there is no pool {row['pool']!r}. Add it to dags/pools.json."


def examine(lab: Lab) -> Iterator[str]:
    yield from airflow_2_habits(lab.home)
    try:
        declarations.read(lab.home)
    except LabError as error:
        yield str(error)
    trouble = list(machine(lab.home))
    yield from trouble
    if trouble or not any(container.running for container in lab.containers()):
        lab.reporter.say("The lab is not running, so imports and pools were not examined.")
        yield from skipped_files(lab.home, None)
    else:
        yield from running_lab(lab)
