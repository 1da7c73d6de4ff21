"""One sandbox, from the package's own `lab` fixture, serves every test here."""

import json
import secrets
import shutil
from pathlib import Path

import msgspec
import pytest
import tomli_w

from airflow_lab.airflow import faults
from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from airflow_lab.project import bundled, init
from airflow_lab.project.folder import Project
from driving import make_in


@pytest.fixture(scope="session", autouse=True)
def _docker():
    try:
        engine.docker("version")
    except LabError as error:
        pytest.exit(f"{error} `make test-unit` runs the tests that need no Docker.", returncode=1)


@pytest.fixture(scope="session")
def lab(_docker, lab):
    shutil.copytree(Path(__file__).parent / "dags", lab.project.dags, dirs_exist_ok=True)
    shutil.copy(init.STARTER / "Makefile", lab.project.root)
    bundled.write_targets(lab.project)
    # A secret for drills to carry. It is there from the start, since a change would restart their sandbox.
    lab.cluster.configure({"MY_KEY": secrets.token_hex(12)})
    change_config(lab, carry=[*lab.project.config.carry, "MY_KEY"])
    lab.up()
    return lab


@pytest.fixture
def make(lab):
    yield make_in(lab.project.root)
    faults.disarm(lab.project)


@pytest.fixture
def blank(lab):
    """No runs and no taxi data, whatever other tests have left."""
    lab.metadata.rows("DELETE FROM dag_run")
    lab.sql("TRUNCATE daily_zone, monthly_borough, load_audit")


@pytest.fixture
def new_alerts(lab):
    path = lab.data / "alerts.jsonl"

    def read(dag_id):
        lines = path.read_text().splitlines() if path.exists() else []
        return [alert for alert in map(json.loads, lines) if alert["dag"] == dag_id]

    before = {dag_id: len(read(dag_id)) for dag_id in ("alerting", "green_daily")}
    return lambda dag_id: read(dag_id)[before[dag_id] :]


@pytest.fixture
def dag_file(lab):
    """Writes files in the lab's folder that go away with the test."""
    written = []

    def write(name, text):
        written.append(lab.project.root / name)
        written[-1].parent.mkdir(exist_ok=True)
        written[-1].write_text(text)

    yield write
    for path in written:
        path.unlink(missing_ok=True)


def change_config(lab, **keys):
    """Rewrites the lab's lab.toml, and has the running `Lab` read it as a new command would."""
    changed = msgspec.to_builtins(lab.project.config) | keys
    (lab.project.root / "lab.toml").write_text(tomli_w.dumps(changed))
    object.__setattr__(lab.project, "config", Project.find(lab.project.root).config)


@pytest.fixture
def declare(lab):
    """Sets keys of lab.toml for one test. Tables are added to."""
    before = msgspec.to_builtins(lab.project.config)

    def declare(**keys):
        now = msgspec.to_builtins(lab.project.config)
        change_config(
            lab, **{key: now.get(key, {}) | value if isinstance(value, dict) else value for key, value in keys.items()}
        )

    yield declare
    object.__setattr__(lab.project, "config", msgspec.convert(before, type(lab.project.config)))
    change_config(lab)


@pytest.fixture(scope="session")
def subjects(lab):
    """What the DAGs in drill_subjects.py work on."""
    lab.sql("""
        DROP SCHEMA IF EXISTS subject CASCADE;
        CREATE SCHEMA subject;
        CREATE TABLE subject.sales (day date, amount integer);
        CREATE TABLE subject.totals AS SELECT 0 AS total;
        CREATE TABLE subject.done (day date PRIMARY KEY);
        CREATE TABLE subject.events (id serial, token uuid, at timestamptz DEFAULT now())
    """)
    (lab.data / "subject").mkdir(exist_ok=True)
    (lab.data / "subject" / "input.txt").write_text("input")
    variable = {
        "action": "create",
        "action_on_existence": "overwrite",
        "entities": [{"key": "subject_origin", "value": "x"}],
    }
    lab.api.call("PATCH", "/api/v2/variables", {"actions": [variable]})
    declared = {"declared_log_and_snapshot": {"ignore": ["subject.events"], "snapshots": ["subject.totals"]}}
    change_config(lab, drills=msgspec.to_builtins(lab.project.config.drills) | declared)
