import json
import socket
from pathlib import Path

import pytest
from filelock import FileLock

from airflow_lab.errors import LabError
from airflow_lab.sandbox import carrying, lifetime
from airflow_lab.sandbox.copying import copy_project


@pytest.fixture
def copy_with(project, declare, tmp_path):
    """Copies the project with this Compose file and this lab.toml. Returns the copy and its Compose document."""

    def copy_with(compose, config=""):
        (project.root / "compose").mkdir(exist_ok=True)
        (project.root / "compose/compose.override.yaml").write_text(compose)
        copy = copy_project(declare(config), tmp_path / "sandbox")
        return copy, json.loads((copy.project.root / copy.project.config.compose[0]).read_text())

    return copy_with


def test_settings_that_point_outside_stay_behind_unless_carried(project, declare):
    reaching = [
        "AIRFLOW_CONN_CRM",
        "AIRFLOW_CONN_WAREHOUSE",
        "AIRFLOW__SECRETS__BACKEND",
        "LAB_ALERT_WEBHOOK",
        "MY_HOST",
    ]
    project.env_file.write_text("".join(f"{name}=x\n" for name in [*reaching, "AIRFLOW_VAR_A", "LAB_PASSWORD"]))
    assert carrying.carried_settings(project) == ({"AIRFLOW_VAR_A": "x"}, reaching)
    asking = declare('carry = ["crm", "warehouse"]')
    assert set(carrying.carried_settings(asking)[0]) == {"AIRFLOW_VAR_A", "AIRFLOW_CONN_CRM"}


def test_lab_toml_wins_over_env_in_a_sandbox_unless_the_name_is_carried(project, declare):
    project.env_file.write_text("AIRFLOW_VAR_A=production\n")
    assert carrying.carried_settings(declare('[env]\nAIRFLOW_VAR_A = "lab"'))[0] == {}
    carried = declare('carry = ["AIRFLOW_VAR_A"]\n[env]\nAIRFLOW_VAR_A = "lab"')
    assert carrying.carried_settings(carried)[0] == {"AIRFLOW_VAR_A": "production"}


@pytest.mark.parametrize("config", ["", 'carry = ["compose.override.yaml"]'])
def test_a_mount_of_the_project_is_a_copy_whatever_is_carried(project, copy_with, config):
    (project.root / "exports").mkdir()
    (project.root / "exports/a.csv").write_text("mine")
    copy, document = copy_with('services: {worker: {volumes: ["../exports:/tmp/exports", "../data:/data"]}}', config)
    exports, data = (Path(mount["source"]) for mount in document["services"]["worker"]["volumes"])
    assert (exports, data) == (copy.project.root / "exports", copy.project.data)
    assert (exports / "a.csv").read_text() == "mine"


def test_a_linked_folder_inside_another_is_copied_and_never_written_through(project, declare, tmp_path):
    (tmp_path / "real/.git").mkdir(parents=True)
    (tmp_path / "real/a.csv").write_text("mine")
    (project.root / "include").mkdir()
    (project.root / "include/out").symlink_to(tmp_path / "real")
    linked = declare('folders = ["include", "include/out:/out"]')
    for _ in range(2):
        out = copy_project(linked, tmp_path / "sandbox").project.root / "include/out"
        assert (out.is_symlink(), (out / "a.csv").read_text()) == (False, "mine")
    assert (tmp_path / "real/.git").exists()


def test_an_env_file_beside_the_dags_is_named_and_comes_only_when_carried(project, declare, tmp_path):
    (project.dags / ".env").write_text("A=secret")
    copy = copy_project(project, tmp_path / "sandbox")
    assert (copy.left_behind, (copy.project.dags / ".env").exists()) == (["dags/.env"], False)
    assert (copy_project(declare('carry = ["dags/.env"]'), tmp_path / "sandbox").project.dags / ".env").exists()


def test_a_sandbox_of_a_sandbox_keeps_what_was_carried(copy_with, tmp_path):
    first, document = copy_with("services: {worker: {environment: {A: b}}}", 'carry = ["compose.override.yaml"]')
    second = copy_project(first.project, tmp_path / "second").project
    assert json.loads((second.root / second.config.compose[0]).read_text()) == document


def test_a_mount_from_outside_enters_only_when_carried_and_then_as_a_copy(copy_with, tmp_path):
    (tmp_path / "aws").mkdir()
    (tmp_path / "aws/credentials").write_text("secret")
    compose = f'services: {{worker: {{volumes: ["{tmp_path}/aws:/tmp/.aws:ro"]}}}}'
    copy, document = copy_with(compose)
    assert document["services"]["worker"]["volumes"] == []
    assert copy.left_behind == [f"the mount {tmp_path}/aws"]
    copy, document = copy_with(compose, f'carry = ["{tmp_path}/aws"]')
    source = Path(document["services"]["worker"]["volumes"][0]["source"])
    assert source.is_relative_to(copy.project.root)
    assert (source / "credentials").read_text() == "secret"


def test_sockets_host_networking_ports_and_existing_volumes_never_enter(copy_with, tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        _, document = copy_with(
            f"""
            services:
              worker:
                network_mode: host
                privileged: true
                extra_hosts: ["db:host-gateway"]
                ports: !override ["1:1"]
                volumes_from: [other]
                volumes: ["{tmp_path}/s:/s", "${{HOME}}:/home", "theirs:/theirs"]
              minio: {{image: minio}}
            volumes: {{theirs: {{external: true}}}}
            networks: {{default: {{external: true}}}}
            """,
            'carry = ["compose.override.yaml"]',
        )
    assert document == {"services": {"worker": {"volumes": ["theirs:/theirs"]}}, "volumes": {"theirs": {}}}


def test_a_declared_service_enters_without_its_ports(copy_with):
    compose = 'services: {jobs: {image: jobs, ports: ["80:80"], environment: {A: b}}}'
    jobs = copy_with(compose, '[hosts."jobs:8000"]\nservice = true')[1]["services"]["jobs"]
    assert (jobs["image"], jobs["environment"], "ports" in jobs) == ("jobs", {"A": "b"}, False)
    with pytest.raises(LabError, match="Nearest: jobs"):
        copy_with(compose, '[hosts."job:8000"]\nservice = true')


def test_a_kept_sandbox_is_removed_only_when_no_run_is_using_it(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    kept = lifetime.kept_folder(project)
    kept.mkdir()
    with FileLock(kept.with_suffix(".lock")):
        lifetime.remove_if_unused(kept)
        assert kept.exists()
    lifetime.remove_if_unused(kept)
    assert not kept.exists()
