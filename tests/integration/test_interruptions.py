"""Commands that are killed half-way leave nothing in the way of the next one."""

import os
import secrets
import signal

import pytest

from airflow_lab.cluster import engine, starting
from airflow_lab.reporting import Reporter
from airflow_lab.taxi.example import open_lab
from driving import eventually, run, start


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def test_a_killed_seed_leaves_the_published_month_whole_and_no_litter(lab, make):
    lab.seed("yellow", "2021-06", rows=1000)
    (published,) = lab.project.state.joinpath("source").glob("*/*2021-06*")
    before = published.read_bytes()
    process = start(lab.project.root, "seed", "--fleet", "yellow", "--month", "2021-06", "--rows", "20000000")
    eventually(lambda: list(lab.project.state.joinpath("source").glob("*/*.tmp")))
    assert lab.trigger("taxi_daily", "2021-06-15"), "a load during a seed gets the old file"
    kill(process)
    assert published.read_bytes() == before
    make("seed", FLEET="yellow", MONTH="2021-06", ROWS=1000)
    assert not list(lab.project.state.joinpath("source").glob("*/*.tmp"))


def test_a_killed_migration_is_applied_once_by_the_next_up(lab, make, dag_file):
    (lab.project.plugins / "mine").mkdir(exist_ok=True)
    migration = "CREATE TABLE migrated AS SELECT 1 AS n; SELECT pg_sleep(3)"
    dag_file("plugins/mine/migrations/001_slow.sql", migration)
    process = start(lab.project.root, "up")
    eventually(lambda: lab.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    kill(process)
    make("up")
    assert lab.sql("TABLE migrated") == [{"n": 1}]


@pytest.mark.slow
def test_a_killed_build_is_finished_by_the_next_command(tmp_path):
    run(tmp_path, "airflow-lab", "init", "--empty")
    (tmp_path / "lab.toml").write_text('requirements = "requirements.txt"')
    # A requirement of its own, so that no earlier build is reused.
    (tmp_path / "requirements.txt").write_text(f"cowsay>=6.1,<{secrets.randbelow(10**9) + 7}\n")
    process = start(tmp_path, "up")
    assert any("Building in the" in line for line in process.stdout)
    eventually(lambda: "airflow-lab-building-" in engine.docker("ps", "--format", "{{.Names}}"))
    kill(process)
    built = starting.ensure_images(open_lab(tmp_path, Reporter()).cluster).airflow
    engine.docker("run", "--rm", built, "python", "-c", "import cowsay")
    engine.docker("rmi", built)
