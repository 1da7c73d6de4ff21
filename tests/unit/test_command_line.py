import json
import os
import subprocess
import sys

import pytest

from airflow_lab import scaffold
from airflow_lab.commands.options import normalise
from airflow_lab.docker import engine, images
from airflow_lab.errors import LabError
from driving import make_in


def run(home, *arguments, **environment):
    command = [sys.executable, "-m", "airflow_lab", *arguments]
    return subprocess.run(command, cwd=home.dags, env=os.environ | environment, capture_output=True, text=True)


def fake_docker(folder, script):
    (folder / "docker").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "docker").chmod(0o755)
    return str(folder)


def test_a_mistyped_target_fails_and_a_folder_does_not_stand_in_for_one(home):
    (home.state / "tool.mk").write_text("TOOL = echo\n")
    (home.root / "logs").mkdir()
    make = make_in(home.root)
    assert make("chek", ok=False).returncode == 2
    assert make("logs").stdout == "logs\n"


def test_make_passes_its_command_line_untouched_and_nothing_from_the_environment(home):
    (home.root / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    (home.state / "tool.mk").write_text(f"TOOL = {sys.executable} echo.py\n")
    value = """select '$(shell touch x)', "$$HOME" `touch x`; -- é # \\n\nnext"""
    environment = os.environ | {"NAME": "from the environment", "MAKEFLAGS": "", "MAKELEVEL": "0"}
    output = subprocess.check_output(["make", "sql", f"Q={value}"], cwd=home.root, env=environment)
    assert normalise(json.loads(output)) == ["sql", f"--q={value}"]
    assert not (home.root / "x").exists()


@pytest.mark.parametrize("typed", [["--YES=1"], ["--yes", "1"], ["--yes"]])
def test_a_switch_can_be_given_with_a_value(typed):
    assert normalise(["reset", *typed]) == ["reset", "--yes"]
    assert normalise(["reset", "--YES=0"]) == ["reset"]


def test_help_and_the_pytest_plugin_load_nothing_heavy():
    script = "import sys, airflow_lab.commands.main, airflow_lab.pytest_plugin; print(*sys.modules)"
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
def test_trouble_with_docker_is_said_plainly(home, tmp_path, command, code, script, says):
    result = run(home, command, PATH=fake_docker(tmp_path, script) if script else str(tmp_path))
    assert result.returncode == code
    assert says in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_too_little_disk_is_said(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", fake_docker(tmp_path, f"echo 8000000000 {tmp_path}"))
    with pytest.raises(LabError, match="GiB free and the lab needs"):
        engine.require_room(tmp_path, disk=2**60)


def test_images_are_named_by_their_inputs_and_by_nothing_else(home, reporter, monkeypatch):
    monkeypatch.setattr(engine, "has_image", lambda _: True)
    before = images.ensure(home, reporter)
    dockerfile, requirements = home.compose / "Dockerfile", home.compose / "requirements.txt"
    dockerfile.write_bytes(dockerfile.read_bytes().replace(b"\n", b"\r\n"))
    requirements.write_text("# only a comment\n")
    assert images.ensure(home, reporter) == before
    requirements.write_text("cowsay\n")
    after = images.ensure(home, reporter)
    assert after.core == before.core
    assert after.airflow != before.airflow
    (home.compose / "locks" / "airflow.txt").write_text("other")
    assert images.ensure(home, reporter).core != before.core


def test_init_adds_what_is_missing_and_overwrites_nothing(tmp_path):
    (tmp_path / "dags").mkdir()
    mine = {"dags/taxi_daily.py": "mine", "Makefile": "mine", ".gitignore": "*.log\n"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    written, notes = scaffold.write(tmp_path, empty=False)
    assert {name: (tmp_path / name).read_text() for name in mine} == mine
    assert {"compose/compose.yaml", "dags/taxi_monthly.py", "tests/test_lab.py"} <= set(written)
    assert any("Add .env" in note for note in notes)
    assert scaffold.write(tmp_path, empty=False)[0] == []


def test_an_empty_lab_has_no_taxis_and_no_dbt(home):
    assert not [path for path in home.root.rglob("*") if "taxi" in path.name or "dbt" in path.name]


def test_doctor_gives_the_airflow_3_spelling_and_names_skipped_files(home, tmp_path):
    (home.dags / "old.py").write_text(
        "from airflow import DAG\n"
        "from airflow.utils.dates import days_ago\n"
        "from airflow.operators.python_operator import PythonOperator\n"
        "with DAG('old', schedule_interval='@daily', start_date=days_ago(1)):\n"
        "    PythonOperator(task_id='t', python_callable=print,\n"
        "        provide_context=True,\n"
        "        op_args=['{{ execution_date }}'])\n"
        "from airflow.providers.postgres.operators.postgres import PostgresOperator\n"
    )
    (home.dags / "silent.py").write_text("from factory import build\nbuild()\n")
    said = run(home, "doctor", PATH=str(tmp_path)).stdout
    for advice in ("`schedule`", "pendulum.today", "airflow.providers.standard", "Leave out `provide_context`"):
        assert advice in said
    assert "old.py:7: `execution_date` is gone in Airflow 3. Use `logical_date`" in said
    assert "old.py:8: `PostgresOperator` is gone. Use `SQLExecuteQueryOperator`" in said
    assert "dags/silent.py is skipped" in said


def test_reset_removes_the_volume_although_docker_will_not_remove_the_network(home, tmp_path):
    script = f"""case "$1 $2" in
        "network rm") echo has active endpoints >&2; exit 1;;
        "network ls"|"volume ls") echo one;;
        "volume rm") echo "$3" > {tmp_path}/removed;;
    esac"""
    assert run(home, "reset", "--yes", PATH=fake_docker(tmp_path, script)).returncode == 0
    assert (tmp_path / "removed").read_text() == "one\n"


def test_under_pytest_a_lab_error_shows_the_users_line_and_not_the_labs_source(tmp_path):
    (tmp_path / "test_mine.py").write_text("from airflow_lab import dates\ndef test_it():\n    dates.parse('soon')\n")
    report = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "'soon' is not a date" in report
    assert "test_mine.py:3" in report
    assert "dates.py" not in report
