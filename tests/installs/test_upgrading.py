"""Labs that release 0.1 made keep all their data when they follow CHANGELOG.md."""

import json
import re

import pytest

from driving import ELSEWHERE, install, make_in, run
from real_data import ROOT

FORMAT_1 = "8d76563"
(STEPS,) = re.findall(r"```sh\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.DOTALL)


def old_checkout(workspace):
    run(workspace, "git", "clone", "--quiet", str(ROOT), "old")
    run(workspace / "old", "git", "checkout", "--quiet", FORMAT_1)
    return workspace / "old"


def fill(folder, make):
    (folder / ".lab").mkdir(exist_ok=True)
    (folder / ".lab/seeded").touch()
    (folder / "compose/compose.override.yaml").write_text("services: {worker: {environment: {MINE: kept}}}")
    make("up")
    make("seed", FLEET="green", MONTH="2024-01", ROWS=5000)
    make("trigger", DAG="green_daily", DATE="2024-01-15")
    make("airflow", ARGS="variables set cursor 42")
    make("sql", DB="airflow", Q="UPDATE slot_pool SET slots = 7 WHERE pool = 'warehouse'")


def stored(folder, make):
    def rows(query, db="warehouse"):
        found = json.loads(make("sql", Q=query, DB=db, FORMAT="json").stdout)
        assert found, query
        return found

    return {
        "warehouse": [rows(f"SELECT * FROM {table} ORDER BY 1") for table in ("load_audit", "lab.migrations")],
        "zones": rows("SELECT * FROM daily_zone ORDER BY zone"),
        "runs": rows("SELECT dag_id, run_id, state, end_date FROM dag_run", "airflow"),
        "pools": rows("SELECT pool, slots FROM slot_pool ORDER BY 1", "airflow"),
        "variable": make("airflow", ARGS="variables get cursor").stdout.split()[-1],
        "data": {path: path.read_bytes() for path in (folder / "data").rglob("*") if path.is_file()},
        "env": (folder / ".env").read_text(),
    }


def still_works(folder, make):
    assert "kept" in run(folder, "make", "shell", input="echo $MINE", environment=ELSEWHERE).stdout
    make("trigger", DAG="green_daily", DATE="2024-01-16")
    make("check")


@pytest.mark.slow
def test_a_checkout_keeps_its_data(workspace, repository):
    folder = old_checkout(workspace)
    make = make_in(folder, environment=ELSEWHERE)
    fill(folder, make)
    before = stored(folder, make)
    assert before["variable"] == "42"
    run(folder, "sh", "-c", f"git fetch --quiet {repository} HEAD && git checkout --quiet FETCH_HEAD")
    make("up")
    assert stored(folder, make) == before
    still_works(folder, make)


@pytest.mark.release
def test_a_lab_that_init_made_is_refused_until_it_is_upgraded_and_keeps_its_data(workspace, repository):
    tool, folder = install(workspace, str(old_checkout(workspace))), workspace / "lab"
    run(workspace, tool, "init", "lab")
    make = make_in(folder, environment=ELSEWHERE)
    fill(folder, make)
    before = stored(folder, make)
    run(workspace, "uv", "pip", "install", "--quiet", "--python", "venv", str(repository))
    assert "Upgrading from 0.1" in make("up", ok=False).stderr
    run(folder, "sh", "-ec", STEPS, environment={"PATH": f"{workspace}/venv/bin:{ELSEWHERE['PATH']}"})
    assert stored(folder, make) == before
    still_works(folder, make)
    assert make("drill", DAG="zone_fees", ONLY="rerun").stdout.splitlines()[-1].startswith("PASS")
