"""The parts of everyday work that need no Docker."""

import json
import socket
import sys
import tomllib
from dataclasses import asdict

import pytest

from airflow_lab.airflow import advice, attaching
from airflow_lab.airflow.outcome import Task
from airflow_lab.cluster import throwaway
from airflow_lab.doctor import imports, unserved_queues
from airflow_lab.errors import LabError
from airflow_lab.project.folder import Project
from airflow_lab.project.settings import free_port


@pytest.fixture
def project_with(tmp_path):
    def write(files):
        root = tmp_path / "project"
        for name, text in ({"lab.toml": "", "dags/a.py": ""} | files).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return Project.find(root)

    return write


@pytest.mark.parametrize(("conn_id", "kind"), [("lake", "s3"), ("shop.postgres", "postgres"), ("smtp_x", "mail")])
def test_an_undefined_connection_gets_a_line_that_lab_toml_takes(project_with, conn_id, kind):
    project = project_with({"dags/a.py": "S3Hook(aws_conn_id='lake')"})
    fix = advice.for_error(project, f"AirflowNotFoundException: The conn_id `{conn_id}` isn't defined")
    assert tomllib.loads(fix.rpartition(": ")[2]) == {conn_id: kind}


def test_a_connection_of_another_kind_is_sent_to_env_and_other_errors_get_no_guess(project_with):
    project = project_with({})
    assert "AIRFLOW_CONN_SNOWFLAKE=" in advice.for_error(project, "The conn_id `snowflake` isn't defined")
    assert advice.for_error(project, "ValueError: boom") == ""


def test_a_hard_coded_database_host_gets_a_line_until_it_is_declared(project_with):
    error = 'could not translate host name "pgdatabase" to address'
    line = advice.for_error(project_with({}), error).rpartition(": ")[2]
    assert advice.for_error(project_with({"lab.toml": f"[stand_ins]\n{line}"}), error) == ""
    assert "@pgdatabase" in line


def test_the_line_for_a_missing_queue_keeps_those_that_are_served(project_with):
    project = project_with({"lab.toml": 'queues = ["gpu"]', "dags/a.py": "BashOperator(task_id='t', queue='heavy')"})
    (problem,) = unserved_queues(project, {"default", "gpu", "computed"})
    assert 'queues = ["gpu", "computed", "heavy"]' in problem


@pytest.mark.parametrize(
    ("code", "trace", "is_its_own"),
    [
        ("", "KeyError: 'TOKEN'", False),
        ("", "KeyError: 'NOWHERE'", True),
        ("os.getenv('TOKEN')", "ModuleNotFoundError: No module named 'x'", True),
        ("", "socket.gaierror: [Errno -3] Temporary failure in name resolution", False),
    ],
)
def test_a_file_is_blamed_only_for_what_a_running_lab_would_not_mend(project_with, code, trace, is_its_own):
    project = project_with({".env": "TOKEN=x", "dags/a.py": code})
    assert (imports.lacking(project, "a.py", trace) is None) == is_its_own


def test_the_copy_for_tests_has_no_secrets_or_environments_and_mounts_large_files(project_with, tmp_path, monkeypatch):
    monkeypatch.setattr(throwaway, "LARGEST_COPIED_BYTES", 50)
    files = {".env": "A=b", "src/.env": "", ".lab/identity.json": "", "any/pyvenv.cfg": "", "src/d/big": "x" * 51}
    project, home = project_with(files | {"lab.toml": 'dags = "src/d"'}), tmp_path / "copy"
    mounted = {mount.target: (mount.source, mount.read_only) for mount in throwaway.copy_project(project, home)}
    assert {path.name for path in home.rglob("*") if path.is_file()} == {"lab.toml", "a.py", "big"}
    assert mounted["/opt/airflow/dags"] == (home / "src/d", False)
    assert mounted["/opt/airflow/dags/big"] == (project.dags / "big", True)


def test_xcoms_are_read_once_when_asked_for_and_stay_out_of_json():
    reads = []
    task = Task("t", -1, "success", 1, "worker", read_xcoms=lambda: reads.append(1) or {"return_value": 3})
    assert "xcoms" not in json.dumps(asdict(task))
    assert not reads
    assert (task.xcoms, task.xcoms, reads) == ({"return_value": 3}, {"return_value": 3}, [1])


def test_the_debuggers_port_leads_to_the_command_and_a_taken_one_is_named():
    port = free_port(25778)
    with attaching.forwarding(port, [sys.executable, "-c", "print(input().upper())"]):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as editor, editor.makefile() as replies:
            editor.sendall(b"hello\n")
            assert replies.readline() == "HELLO\n"
        with pytest.raises(LabError, match=f"Cannot listen on port {port}"), attaching.forwarding(port, []):
            pass
