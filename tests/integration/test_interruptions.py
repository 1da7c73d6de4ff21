"""Commands that are killed half-way leave nothing in the way of the next one."""

import os
import secrets
import signal

import pytest

from airflow_lab import scaffold
from airflow_lab.docker import engine, images
from airflow_lab.home import Home
from airflow_lab.reporting import Reporter
from driving import eventually, start


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def test_a_killed_seed_leaves_the_published_month_whole_and_no_litter(lab, make):
    lab.seed("yellow", "2021-06", rows=1000)
    (published,) = lab.home.source.glob("*/*2021-06*")
    before = published.read_bytes()
    process = start(lab.home.root, "seed", "--fleet", "yellow", "--month", "2021-06", "--rows", "20000000")
    eventually(lambda: list(lab.home.source.glob("*/*.tmp")))
    assert lab.trigger("taxi_daily", "2021-06-15"), "a load during a seed gets the old file"
    kill(process)
    assert published.read_bytes() == before
    make("seed", FLEET="yellow", MONTH="2021-06", ROWS=1000)
    assert not list(lab.home.source.glob("*/*.tmp"))


def test_a_killed_migration_is_applied_once_by_the_next_up(lab, make, dag_file):
    (lab.home.plugins / "mine").mkdir(exist_ok=True)
    migration = "CREATE TABLE migrated AS SELECT 1 AS n; SELECT pg_sleep(3)"
    dag_file("plugins/mine/migrations/001_slow.sql", migration)
    process = start(lab.home.root, "up")
    eventually(lambda: lab.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    kill(process)
    make("up")
    assert lab.sql("TABLE migrated") == [{"n": 1}]


@pytest.mark.slow
def test_a_killed_build_is_finished_by_the_next_command(tmp_path):
    scaffold.write(tmp_path, empty=False)
    (tmp_path / ".lab" / "seeded").touch()
    (tmp_path / "compose" / "requirements.txt").write_text(f"cowsay==6.1  # {secrets.token_hex()}\n")
    process = start(tmp_path, "up")
    assert any("Building in the packages" in line for line in process.stdout)
    eventually(lambda: "uv pip install" in engine.docker("ps", "--no-trunc", "--format", "{{.Command}}"))
    kill(process)
    built = images.ensure(Home(tmp_path), Reporter()).airflow
    engine.docker("run", "--rm", built, "python", "-c", "import cowsay")
    engine.docker("rmi", built)
