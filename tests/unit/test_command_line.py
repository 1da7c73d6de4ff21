import json
import os
import shutil
import subprocess
import sys

import pytest

from airflow_lab.cli.options import normalise
from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from driving import USER_ENVIRONMENT, make_in


def run(project, *arguments, **environment):
    command = [sys.executable, "-m", "airflow_lab", *arguments]
    return subprocess.run(command, cwd=project.dags, env=USER_ENVIRONMENT | environment, capture_output=True, text=True)


def fake_docker(folder, script):
    (folder / "docker").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "docker").chmod(0o755)
    return str(folder)


def use_as_tool(project, command):
    with (project.root / "Makefile").open("a") as makefile:
        makefile.write(f"LAB_TOOL = {command}\n")


def test_a_mistyped_target_fails_and_a_folder_does_not_stand_in_for_one(project):
    use_as_tool(project, "echo")
    (project.root / "logs").mkdir()
    make = make_in(project.root)
    assert make("chek", ok=False).returncode == 2
    assert make("logs").stdout == "logs\n"


def test_make_passes_its_command_line_untouched_and_nothing_from_the_environment(project):
    (project.root / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    use_as_tool(project, f"{sys.executable} echo.py")
    value = """select '$(shell touch x)', "$$HOME" `touch x`; -- é # \\n\nnext"""
    environment = os.environ | {"NAME": "from the environment", "MAKEFLAGS": "", "MAKELEVEL": "0"}
    output = subprocess.check_output(["make", "sql", f"Q={value}"], cwd=project.root, env=environment)
    assert normalise(json.loads(output)) == ["sql", f"--q={value}"]
    assert not (project.root / "x").exists()


@pytest.mark.parametrize("typed", [["--YES=1"], ["--yes", "1"], ["--yes"]])
def test_a_switch_can_be_given_with_a_value(typed):
    assert normalise(["reset", *typed]) == ["reset", "--yes"]
    assert normalise(["reset", "--YES=0"]) == ["reset"]


def test_help_and_the_pytest_plugin_load_nothing_heavy():
    script = "import sys, airflow_lab.cli.main, airflow_lab.testing.plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"duckdb", "httpx", "psycopg2", "airflow", "airflow_lab.lab"}


@pytest.mark.parametrize(("command", "code"), [("up", 2), ("doctor", 1)])
@pytest.mark.parametrize(
    ("script", "says"),
    [
        (None, "Docker is not installed"),
        ("echo 'Cannot connect to the Docker daemon. Is the docker daemon running?' >&2; exit 1", "not running"),
        ("echo 'permission denied while trying to connect to the Docker daemon' >&2; exit 1", "usermod -aG docker"),
        ('[ "$1" = info ] && echo 1000000000 /; exit 0', "0.9 GiB of memory"),
    ],
)
def test_trouble_with_docker_is_said_plainly(project, tmp_path, command, code, script, says):
    result = run(project, command, PATH=fake_docker(tmp_path, script) if script else str(tmp_path))
    assert result.returncode == code
    assert says in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_too_little_disk_is_said(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", fake_docker(tmp_path, f"echo 8000000000 {tmp_path}"))
    with pytest.raises(LabError, match="GiB free and the lab needs"):
        engine.require_room(tmp_path, disk=2**60)


def test_version(project):
    assert run(project, "--version").stdout == "airflow-lab 0.2.0\n"


def test_a_hint_says_make_only_when_the_tool_was_called_through_make(project, tmp_path):
    path = f"{fake_docker(tmp_path, 'exit 0')}:{os.environ['PATH']}"
    assert "Start it with `airflow-lab up`" in run(project, "trigger", "--dag", "a", PATH=path).stderr
    assert (
        "Start it with `make up`" in make_in(project.root, environment={"PATH": path})("trigger", False, DAG="a").stderr
    )


def test_make_works_in_a_clone_that_has_no_state_folder(project):
    shutil.rmtree(project.state)
    assert "Start the lab" in make_in(project.root)("help").stdout


def test_doctor_gives_the_airflow_3_spelling_and_names_skipped_files(project, tmp_path):
    (project.dags / "old.py").write_text(
        "from airflow import DAG\n"
        "from airflow.utils.dates import days_ago\n"
        "from airflow.operators.python_operator import PythonOperator\n"
        "with DAG('old', schedule_interval='@daily', start_date=days_ago(1)):\n"
        "    PythonOperator(task_id='t', python_callable=print,\n"
        "        provide_context=True,\n"
        "        op_args=['{{ execution_date }}'])\n"
        "from airflow.providers.postgres.operators.postgres import PostgresOperator\n"
    )
    (project.dags / "silent.py").write_text("from factory import build\nbuild()\n")
    said = run(project, "doctor", PATH=str(tmp_path)).stdout
    for advice in ("`schedule`", "pendulum.today", "airflow.providers.standard", "Leave out `provide_context`"):
        assert advice in said
    assert "old.py:7: `execution_date` is gone in Airflow 3. Use `logical_date`" in said
    assert "old.py:8: `PostgresOperator` is gone. Use `SQLExecuteQueryOperator`" in said
    assert "dags/silent.py is skipped" in said


def test_reset_removes_the_volume_although_docker_will_not_remove_the_network(project, tmp_path):
    script = f"""case "$1 $2" in
        "network rm") echo has active endpoints >&2; exit 1;;
        "network ls"|"volume ls") echo one;;
        "volume rm") echo "$3" > {tmp_path}/removed;;
    esac"""
    assert run(project, "reset", "--yes", PATH=fake_docker(tmp_path, script)).returncode == 0
    assert (tmp_path / "removed").read_text() == "one\n"


def test_under_pytest_a_lab_error_shows_the_users_line_and_not_the_labs_source(tmp_path):
    (tmp_path / "test_mine.py").write_text("from airflow_lab import dates\ndef test_it():\n    dates.parse('soon')\n")
    report = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "'soon' is not a date" in report
    assert "test_mine.py:3" in report
    assert "dates.py" not in report
