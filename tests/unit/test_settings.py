import shutil
import socket
from pathlib import Path

import pytest
from filelock import FileLock

from airflow_lab import carrying, disposable, identity, pools, settings
from airflow_lab.errors import LabError
from airflow_lab.home import Home


def test_a_first_env_is_private_and_has_fresh_passwords(home, tmp_path):
    other = Home(shutil.copytree(home.root, tmp_path / "other"))
    first = settings.load(home)
    assert home.env_file.stat().st_mode & 0o777 == 0o600
    assert settings.load(home) == first
    assert len({first.password, first.warehouse_password, settings.load(other).password}) == 3


@pytest.mark.parametrize(
    "saved",
    [
        "A=pa$$w0rd ${HOME}\nLAB_WORKERS=2\n",
        "\ufeffA=pa$$w0rd ${HOME}\r\nLAB_WORKERS=2\r\n",
        "A='pa$$w0rd ${HOME}'\nLAB_WORKERS=\"2\"",
        'export A="pa$$w0rd ${HOME}"  # mine\n\nLAB_WORKERS = 2\n',
    ],
)
def test_env_as_people_save_it_means_the_same(home, saved):
    home.env_file.write_bytes(saved.encode())
    for _ in ("as saved", "after the blanks were filled in"):
        loaded = settings.load(home)
        assert (loaded.for_airflow["A"], loaded.workers) == ("pa$$w0rd ${HOME}", 2)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("A=1\n\nB='unclosed\n", "Line 3"),
        ("LAB_PORT: 8080\n", "Line 1"),
        ("LAB_PORT=80800\n", "port number"),
        ("LAB_WORKERS=many\n", "from 1 to 8"),
        ("TAXI_SOURCE_URL=example.com\n", "http://"),
    ],
)
def test_a_bad_env_is_refused_and_left_as_it_is(home, saved, cause):
    home.env_file.write_text(saved)
    with pytest.raises(LabError, match=cause):
        settings.load(home)
    assert home.env_file.read_text() == saved


def test_a_port_that_is_listened_on_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert settings.free_port(taken.getsockname()[1]) > taken.getsockname()[1]


def test_folders_of_the_same_name_are_different_labs(home, tmp_path, reporter):
    twin = Home(shutil.copytree(home.root, tmp_path / "elsewhere" / home.root.name))
    assert identity.establish(home, reporter).project != identity.establish(twin, reporter).project


def test_a_moved_folder_is_the_same_lab_and_a_copy_is_not(home, tmp_path, reporter):
    original = identity.establish(home, reporter)
    copy = identity.establish(Home(shutil.copytree(home.root, tmp_path / "copy")), reporter)
    moved = identity.establish(Home(home.root.rename(tmp_path / "déplacé ici")), reporter)
    assert (moved.project, moved.secret) == (original.project, original.secret)
    assert copy.project != original.project
    assert copy.secret != original.secret


def test_a_copy_whose_original_has_moved_never_takes_its_place(home, tmp_path, reporter):
    original = identity.establish(home, reporter)
    copy = Home(shutil.copytree(home.root, tmp_path / "copy"))
    home.root.rename(tmp_path / "moved")
    found = identity.establish(copy, reporter)
    assert found.project != original.project == found.inherits


def test_disposable_labs_leave_behind_whatever_reaches_outside_unless_asked(home):
    reaching = [
        "AIRFLOW_CONN_CRM",
        "AIRFLOW_CONN_WAREHOUSE",
        "AIRFLOW__SECRETS__BACKEND",
        "LAB_ALERT_WEBHOOK",
        "MY_HOST",
    ]
    home.env_file.write_text("".join(f"{name}=x\n" for name in [*reaching, "AIRFLOW_VAR_A", "LAB_PASSWORD"]))
    assert carrying.carried_settings(home, []) == ({"AIRFLOW_VAR_A": "x"}, reaching)
    assert set(carrying.carried_settings(home, ["crm", "warehouse"])[0]) == {"AIRFLOW_VAR_A", "AIRFLOW_CONN_CRM"}


def test_disposable_labs_take_only_read_only_mounts_from_the_override(home, tmp_path):
    (home.compose / "compose.override.yaml").write_text("""
        services:
          worker: {volumes: ["../include:/include:ro", "../exports:/exports"], ports: !override ["1:1"]}
          minio: {image: minio}
    """)
    copy = Home(tmp_path / "copy")
    services = carrying.carried_override(home, copy, whole=False)["services"]
    assert [mount["target"] for service in services.values() for mount in service["volumes"]] == ["/include"]
    whole = carrying.carried_override(home, copy, whole=True)["services"]
    assert set(whole) == {"worker", "minio"}
    assert set(whole["worker"]) == {"volumes"}


def test_a_carried_mount_is_a_copy_and_never_the_users_own_folder(home, tmp_path):
    (home.root / "exports").mkdir()
    (home.root / "exports/a.csv").write_text("mine")
    (home.compose / "compose.override.yaml").write_text("""
        services:
          worker: {volumes: ["../exports:/tmp/exports", "../data:/data", "${PWD}/x:/x"]}
        volumes: {theirs: {external: true}}
    """)
    copy = Home(tmp_path / "copy")
    carried = carrying.carried_override(home, copy, whole=True)
    exports, data = (Path(mount["source"]) for mount in carried["services"]["worker"]["volumes"])
    assert exports.is_relative_to(copy.root)
    assert (exports / "a.csv").read_text() == "mine"
    assert data == copy.data
    assert carried["volumes"] == {"theirs": {}}


def test_a_kept_lab_is_removed_only_when_no_run_is_using_it(home, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    kept = disposable.folder() / disposable.kept_name(home)
    kept.mkdir()
    with FileLock(kept.with_suffix(".lock")):
        disposable.remove_kept(home)
        assert kept.exists()
    disposable.remove_kept(home)
    assert not kept.exists()


@pytest.mark.parametrize(
    "pool", [{}, {"slots": 2.5}, {"slots": float("inf")}, {"slots": 2, "include_deferred": "false"}]
)
def test_a_pool_that_could_be_misread_is_refused_by_name(pool):
    with pytest.raises(ValueError, match="of reports must be"):
        pools.row("reports", pool)
