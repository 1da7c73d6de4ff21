import shutil
import socket

import pytest

from airflow_lab.cluster import environment
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.project import identity, settings
from airflow_lab.project.folder import Project
from driving import run


def test_a_first_env_is_private_and_has_fresh_passwords(project, tmp_path):
    other = Project.find(shutil.copytree(project.root, tmp_path / "other"))
    first = settings.complete(project)
    assert project.env_file.stat().st_mode & 0o777 == 0o600
    assert settings.complete(project) == first
    assert len({first.password, first.warehouse_password, settings.complete(other).password}) == 3


@pytest.mark.parametrize(
    "saved",
    [
        "A=pa$$w0rd ${HOME}\nLAB_WORKERS=2\n",
        "\ufeffA=pa$$w0rd ${HOME}\r\nLAB_WORKERS=2\r\n",
        "A='pa$$w0rd ${HOME}'\nLAB_WORKERS=\"2\"",
        'export A="pa$$w0rd ${HOME}"  # mine\n\nLAB_WORKERS = 2\n',
    ],
)
def test_env_as_people_save_it_means_the_same(project, saved):
    project.env_file.write_bytes(saved.encode())
    for _ in ("as saved", "after the blanks were filled in"):
        loaded = settings.complete(project)
        assert (loaded.for_airflow["A"], loaded.workers) == ("pa$$w0rd ${HOME}", 2)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("A=1\n\nB='unclosed\n", "Line 3"),
        ("LAB_PORT: 8080\n", "Line 1"),
        ("LAB_PORT=80800\n", "port number"),
        ("LAB_WORKERS=many\n", "from 1 to 8"),
    ],
)
def test_a_bad_env_is_refused_and_left_as_it_is(project, saved, cause):
    project.env_file.write_text(saved)
    with pytest.raises(LabError, match=cause):
        settings.complete(project)
    assert project.env_file.read_text() == saved


def test_a_port_that_is_listened_on_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert settings.free_port(taken.getsockname()[1]) > taken.getsockname()[1]


def test_env_wins_over_lab_toml_unless_it_is_blank(declare):
    project = declare('[env]\nA = "shared"\nB = "shared"\nC = 5\nD = true')
    project.env_file.write_text("A=mine\nB=\n")
    assert {name: settings.complete(project).for_airflow[name] for name in "ABCD"} == {
        "A": "mine",
        "B": "shared",
        "C": "5",
        "D": "true",
    }


def test_folders_of_the_same_name_are_different_labs(project, tmp_path, reporter):
    twin = shutil.copytree(project.root, tmp_path / "elsewhere" / project.root.name)
    assert identity.establish(project.root, reporter).project != identity.establish(twin, reporter).project


def test_a_moved_folder_is_the_same_lab_and_a_copy_is_not(project, tmp_path, reporter):
    original = identity.establish(project.root, reporter)
    copy = identity.establish(shutil.copytree(project.root, tmp_path / "copy"), reporter)
    moved = identity.establish(project.root.rename(tmp_path / "déplacé ici"), reporter)
    assert (moved.project, moved.secret) == (original.project, original.secret)
    assert copy.project != original.project
    assert copy.secret != original.secret


def test_a_copy_whose_original_has_moved_never_takes_its_place(project, tmp_path, reporter):
    original = identity.establish(project.root, reporter)
    copy = shutil.copytree(project.root, tmp_path / "copy")
    project.root.rename(tmp_path / "moved")
    found = identity.establish(copy, reporter)
    assert found.project != original.project == found.inherits


def test_a_tracked_env_is_never_written_to(project):
    project.env_file.write_text("A=theirs\n")
    run(project.root, "sh", "-c", "git init -q && git add -f .env")
    first = settings.complete(project)
    assert project.env_file.read_text() == "A=theirs\n"
    assert settings.complete(project) == first
    assert first.for_airflow["A"] == "theirs"
    assert first.password not in run(project.root, "sh", "-c", "git add -A && git diff --cached").stdout


def test_nor_is_a_tracked_file_that_env_links_to(project):
    (project.root / ".env.dev").write_text("A=theirs\n")
    project.env_file.symlink_to(".env.dev")
    run(project.root, "sh", "-c", "git init -q && git add .env.dev")
    settings.complete(project)
    assert (project.root / ".env.dev").read_text() == "A=theirs\n"


def services_environment(project, reporter, env):
    project.env_file.write_text(env)
    cluster = Cluster(project, reporter)
    return environment.of_airflow(project, cluster.settings, cluster.stand_ins, "the warehouse")


def test_a_setting_that_would_redirect_the_lab_is_set_aside(project, reporter):
    theirs = ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "AIRFLOW__CORE__EXECUTOR", "AIRFLOW__API__BASE_URL"]
    given = services_environment(
        project, reporter, "".join(f"{name}=x\n" for name in [*theirs, "AIRFLOW__CORE__PARALLELISM"])
    )
    assert [name for name, value in given.items() if value == "x"] == ["AIRFLOW__CORE__PARALLELISM"]


def test_a_stand_in_wins_over_env_unless_its_id_is_to_be_real(declare, reporter):
    project, env = (
        declare('[stand_ins]\ndwh = "postgres"'),
        "AIRFLOW_CONN_DWH=production\nAIRFLOW__SECRETS__BACKEND=vault\n",
    )
    given = services_environment(project, reporter, env)
    assert "@lab-postgres" in given["AIRFLOW_CONN_DWH"]
    assert "AIRFLOW__SECRETS__BACKEND" not in given
    assert services_environment(project, reporter, env + "LAB_REAL=dwh")["AIRFLOW_CONN_DWH"] == "production"
