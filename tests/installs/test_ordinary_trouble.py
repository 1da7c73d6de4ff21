import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from airflow_lab.cluster import engine
from airflow_lab.reporting import Reporter
from airflow_lab.taxi import template
from airflow_lab.taxi.example import open_lab
from driving import eventually, make_in, run, start
from real_data import ROOT

pytestmark = pytest.mark.slow

PRECIOUS = [{"kept": 1}]


def lab_at(folder):
    return open_lab(folder, Reporter())


def new_lab(folder):
    template.init_folder(folder, empty=False)
    (folder / ".lab" / "seeded").touch()
    return lab_at(folder)


class TestALabKeepsItsData:
    """One lab goes through these in turn. Each test finds it wherever the one before has left it."""

    @pytest.fixture(scope="class")
    def place(self, class_workspace):
        return [new_lab(class_workspace / "lab").project.root]

    @pytest.fixture
    def filled(self, place):
        lab = lab_at(place[-1])
        lab.up()
        if not lab.sql("SELECT 1 FROM pg_tables WHERE tablename = 'precious'"):
            lab.sql("CREATE TABLE precious AS SELECT 1 AS kept")
            lab.api.call("POST", "/api/v2/variables", {"key": "greeting", "value": "hello"})
        return lab

    def test_after_a_killed_up_two_at_once_both_succeed(self, place):
        lab = lab_at(place[-1])
        interrupted = start(lab.project.root, "up")
        eventually(lab.cluster.containers)
        os.killpg(interrupted.pid, signal.SIGKILL)
        interrupted.communicate()
        for process in [start(lab.project.root, "up"), start(lab.project.root, "up")]:
            assert lab.cluster.url in process.communicate(timeout=300)[0]

    def test_a_copy_is_a_separate_lab(self, filled, class_workspace):
        copy = make_in(shutil.copytree(filled.project.root, class_workspace / "copy" / "lab"))
        said = copy("up").stderr
        assert "separate lab" in said
        assert "is taken" in said
        assert "does not exist" in copy("sql", ok=False, Q="TABLE precious").stderr
        copy("reset", YES=1)
        assert filled.sql("TABLE precious") == PRECIOUS

    def test_when_it_is_moved_loses_its_env_and_finds_its_port_taken(self, filled, place, class_workspace):
        filled.down()
        place.append(moved := filled.project.root.rename(class_workspace / "mön lab"))
        (moved / ".env").unlink()
        assert "The warehouse and the run history are kept" in make_in(moved)("status", ok=False).stderr
        with socket.create_server(("127.0.0.1", lab_at(moved).cluster.settings.port)):
            assert "is taken" in make_in(moved)("up").stderr
        assert lab_at(moved).sql("TABLE precious") == PRECIOUS
        assert lab_at(moved).api.call("GET", "/api/v2/variables/greeting")["value"] == "hello"

    def test_when_it_is_moved_to_another_file_system(self, filled, place, class_workspace):
        filled.down()
        place.append(again := shutil.copytree(filled.project.root, class_workspace / "other disk"))
        shutil.rmtree(filled.project.root)
        try:
            make_in(again)("up")
        finally:
            engine.remove_project(filled.cluster.identity.project)
        assert lab_at(again).sql("TABLE precious") == PRECIOUS


class TestUpMeetsTrouble:
    @pytest.fixture(scope="class")
    def lab(self, class_workspace):
        return new_lab(class_workspace / "lab")

    @pytest.fixture
    def make(self, lab):
        return make_in(lab.project.root)

    def test_it_names_a_service_that_dies(self, lab, make):
        override = lab.project.root / "compose/compose.override.yaml"
        override.write_text("services: {triggerer: {command: [sh, -c, 'echo my last words; exit 3']}}")
        said = make("up", ok=False).stderr
        override.unlink()
        assert "triggerer died while starting" in said
        assert "my last words" in said

    def test_a_full_disk_harms_nothing(self, lab, make):
        small_disk = "services: {worker: {tmpfs: ['/opt/airflow/data/clean:size=4m,mode=1777']}}"
        (lab.project.root / "compose/compose.override.yaml").write_text(small_disk)
        (lab.data / "clean").mkdir(parents=True)
        lab.up()
        make("seed", FLEET="green", MONTH="2024-01", ROWS=30_000)
        assert lab.trigger("green_monthly", "2024-01")
        before = lab.sql("TABLE monthly_borough")
        checksum = (
            "exec",
            lab.cluster.running("worker").id,
            "sh",
            "-c",
            "cd data/clean/green/* && ls -A && sha256sum *",
        )
        old_file = engine.docker(*checksum)
        make("seed", FLEET="green", MONTH="2024-01", ROWS=1_000_000)
        assert "No space left" in lab.trigger("green_monthly", "2024-01").task("transform").error
        assert (lab.sql("TABLE monthly_borough"), engine.docker(*checksum)) == (before, old_file)

    def test_a_migration_that_fails_changes_nothing(self, lab, make):
        migration = lab.project.plugins / "taxi/migrations/002_more.sql"
        migration.write_text("CREATE TABLE more (n integer); SELECT 1 / 0")
        assert "002_more.sql failed and changed nothing" in make("up", ok=False).stderr
        migration.write_text("CREATE TABLE more (n integer)")
        make("up")
        assert lab.sql("TABLE more") == []

    def test_it_migrates_the_metadata_of_an_older_airflow(self, lab, make):
        lab.up()
        make("seed", FLEET="green", MONTH="2024-01", ROWS=30_000)
        lab.metadata.rows("DELETE FROM dag_run")
        assert lab.trigger("green_daily", "2024-01-15")
        current, before = lab.metadata.rows("TABLE alembic_version"), lab.sql("TABLE load_audit")
        for service in ("scheduler", "dag-processor", "triggerer", "api-server"):
            lab.kill(service)
        make("airflow", ARGS="db downgrade --to-revision=ee86eed19e24 --yes")
        assert lab.metadata.rows("TABLE alembic_version") != current
        make("down")
        make("up")
        assert lab.metadata.rows("TABLE alembic_version") == current
        assert lab.metadata.rows("SELECT state FROM dag_run") == [{"state": "success"}]
        assert lab.sql("TABLE load_audit") == before


@pytest.mark.skipif(os.getuid() != 0, reason="this whole test run is an ordinary user's")
def test_an_ordinary_user_with_a_strict_umask_owns_every_file(workspace):
    uid = 54321
    workspace.chmod(0o755)
    # Root's own Python is often in a folder that nobody else may enter.
    run(workspace, "uv", "venv", "--quiet", "--no-config", "--python", "/usr/bin/python3", "venv")
    run(workspace, "uv", "pip", "install", "--quiet", "--link-mode=copy", "--python", "venv", str(ROOT))
    home = workspace / "home"
    home.mkdir()
    os.chown(home, uid, uid)
    script = """
        ../venv/bin/airflow-lab init lab && cd lab && touch .lab/seeded
        make up && make seed FLEET=green MONTH=2024-01 && make trigger DAG=green_monthly MONTH=2024-01
        make drill DAG=zone_fees ONLY=rerun && make check && make down
    """
    docker_group = Path("/var/run/docker.sock").stat().st_gid
    environment = {
        "HOME": str(home),
        "XDG_CACHE_HOME": "",
        "AIRFLOW_LAB_COMPOSE": "",
        "PATH": "/usr/local/bin:/usr/bin:/bin",
    }
    as_user = {"user": uid, "group": uid, "extra_groups": [docker_group], "umask": 0o077}
    run(home, "sh", "-ec", script.replace(" && ", "; "), environment=environment, **as_user)
    assert (home / "lab/data/monthly.duckdb").exists()
    assert {path.lstat().st_uid for path in home.rglob("*")} == {uid}
