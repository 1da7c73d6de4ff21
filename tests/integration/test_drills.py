import json
import os
import signal
import threading
from xml.etree import ElementTree

import pytest

from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter
from airflow_lab.sandbox import lifetime
from airflow_lab.taxi.example import open_lab
from driving import eventually, run, start

WHOLE_DAYS = """
    SELECT day FROM (SELECT day, sum(trips) AS trips FROM daily_zone WHERE fleet = 'yellow' GROUP BY 1) AS d
    FULL JOIN (SELECT period AS day, rows_loaded FROM load_audit WHERE fleet = 'yellow' AND grain = 'day') AS a
        USING (day)
    WHERE trips IS DISTINCT FROM rows_loaded
"""


def failures(report):
    return {dag.dag: sorted({trial.scenario for trial in dag.trials if trial.verdict == "FAIL"}) for dag in report.dags}


def copies(lab):
    return [
        root
        for root in lifetime.folder().glob("tmp-*/")
        if root != lab.project.root and (root / "checkpoints").exists()
    ]


def state_of(lab):
    files = {
        path: path.read_bytes()
        for top in (lab.data, lab.project.state.joinpath("source"))
        for path in top.rglob("*")
        if path.is_file()
    }
    return files, lab.sql("TABLE subject.sales"), lab.sql("TABLE daily_zone"), lab.metadata.rows("TABLE dag_run")


def test_taxi_daily_passes_and_a_reader_never_sees_part_of_a_day(lab, subjects, blank):
    before, seen, torn, done = state_of(lab), [], [], threading.Event()

    def read():
        copy = open_lab(eventually(lambda: copies(lab), 300)[0], Reporter())
        while not done.wait(0.005):
            try:
                with copy.cluster.warehouse.session() as cursor:
                    for _ in range(20):
                        cursor.execute(f"SELECT array({WHOLE_DAYS}), (SELECT count(*) FROM daily_zone)")
                        ((days, rows),) = cursor
                        torn.extend(days)
                        seen.append(rows)
                        done.wait(0.01)
            except LabError:
                continue  # The warehouse is replaced between scenarios.

    threading.Thread(target=read, daemon=True).start()
    try:
        report = lab.drill("taxi_daily")
    finally:
        done.set()
    assert report
    scenarios = ["rerun"] + ["crash-after"] * 3 + ["cut-write"] * 4 + ["order"] * 2
    assert [(trial.scenario, trial.verdict) for trial in report.dags[0].trials] == [
        (name, "PASS") for name in scenarios
    ]
    assert len(set(seen)) >= 3, "the reader saw no day, one day and two days"
    assert torn == []
    assert state_of(lab) == before
    assert copies(lab) == []


def test_a_plain_insert_fails_with_rows_cause_command_and_reports(lab, subjects):
    result = run(
        lab.project.root,
        "airflow-lab",
        "drill",
        "--dag",
        "plain_insert",
        "--date",
        "2024-01-15",
        "--only",
        "crash-after",
        ok=False,
    )
    assert result.returncode == 1
    assert result.stdout.splitlines()[-1].startswith("FAIL")
    for part in ("subject.sales has 1 extra row", "extra  2024-01-15  5", "adds its rows again"):
        assert part in result.stdout
    assert "Repeat: airflow-lab drill --dag plain_insert --date 2024-01-15 --only crash-after" in result.stdout
    folder = max((lab.project.state / "drills").iterdir())
    assert json.loads((folder / "report.json").read_text())["verdict"] == "FAIL"
    assert len(ElementTree.parse(folder / "junit.xml").findall(".//failure")) == 1
    kept = "".join(path.read_text() for path in folder.rglob("*") if path.is_file())
    assert "forced by airflow-lab" in kept
    assert lab.cluster.redact(kept) == kept


def test_verdicts_hold_both_ways(lab, subjects):
    report = lab.drill("marker_first", "wipes_other_days", "sound_with_ids_and_times")
    assert failures(report) == {
        "marker_first": ["cut-write"],
        "wipes_other_days": ["order"],
        "sound_with_ids_and_times": [],
    }
    sound = report.dags[2]
    assert sound.verdict == "PASS"
    assert "subject.lines: batch (they differ between clean runs)" in sound.left_out
    assert {trial.note for trial in sound.trials if trial.scenario == "crash-after"} == {
        "retries ran out; cleared once"
    }


@pytest.mark.slow
def test_each_common_mistake_fails_in_the_scenarios_that_expose_it(lab, subjects):
    repeats = ["crash-after", "rerun"]
    expected = dict.fromkeys(["counter", "stamped_duplicates", "appends_to_file", "moves_its_input"], repeats)
    expected |= {"shared_staging": ["order"], "spawns_by_asset": repeats}
    # TriggerDagRunOperator remembers the run that it made, and makes no second one when it is cleared.
    expected |= {"spawns_by_trigger": ["crash-after"]}
    expected |= {"sound_with_shapes": [], "sound_upsert": [], "declared_log_and_snapshot": []}
    report = lab.drill(*expected)
    found = failures(report)
    assert found == expected
    assert [dag.verdict for dag in report.dags[-3:]] == ["PASS"] * 3
    assert "write_x killed" in [trial.fault for trial in report.dags[-2].trials]


@pytest.mark.slow
def test_what_cannot_be_judged_is_inconclusive_and_nothing_reaches_the_users_lab(
    lab, subjects, blank, declare, tmp_path
):
    lab.seed("yellow", "2022-02", rows=5000)
    assert lab.trigger("taxi_daily", "2022-02-02")
    own = {"connection_id": "my_own", "conn_type": "postgres", "host": "postgres", "schema": "warehouse"}
    lab.api.call(
        "POST", "/api/v2/connections", own | {"login": "warehouse", "password": lab.cluster.settings.warehouse_password}
    )
    reasons = {
        "writes_elsewhere": "changed nothing",
        "always_fails": "With no fault at all",
        "green_but_failed": "load failed",
        "inserts_no_rows": "wrote no rows",
        "uses_own_connection": "`my_own` isn't defined",
        "random_row_count": "different numbers of rows",
    }
    (lab.data / "outside").symlink_to(tmp_path)
    try:
        report = lab.drill(*reasons, only="rerun")
        loaded = run(lab.project.root, "airflow-lab", "drill", "--dag", "taxi_daily", "--date", "2022-02-02", ok=False)
    finally:
        (lab.data / "outside").unlink()
    assert {dag.verdict for dag in report.dags} == {"INCONCLUSIVE"}
    for dag, reason in zip(report.dags, reasons.values(), strict=True):
        assert reason in dag.trials[-1].note
    assert {"the connection my_own", "the link data/outside"} <= set(report.not_carried)
    assert loaded.returncode == 2
    assert loaded.stdout.splitlines()[-1].startswith("INCONCLUSIVE")
    assert "try --date " in loaded.stdout

    declare(carry=["my_own"])
    carried = lab.drill("uses_own_connection", only="rerun")
    assert "the connection my_own" not in carried.not_carried
    # It came along, and its host is now the copy's Postgres, which has a password of its own.
    assert "password authentication failed" in carried.dags[0].trials[-1].note


@pytest.mark.slow
def test_every_other_bundled_dag_passes(lab, blank):
    assert lab.drill("green_daily", "taxi_monthly", "partner_bookings", "zone_fees")
    assert lab.drill("green_monthly", "taxi_marts", only="rerun")


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_drill_changes_nothing_and_its_lab_is_removed(lab, subjects, make, how):
    before = state_of(lab)
    process = start(lab.project.root, "drill", "--dag", "plain_insert")
    (root,) = eventually(lambda: copies(lab), 300)
    project = open_lab(root, Reporter()).cluster.identity.project
    os.killpg(process.pid, how)
    assert "Traceback" not in process.communicate(timeout=120)[0]
    if how == signal.SIGKILL:
        make("up")
    assert (engine.containers(project), engine.volumes(project), root.exists()) == ([], [], False)
    assert state_of(lab) == before
