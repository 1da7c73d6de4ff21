import json
import os
import re
import shutil
import signal
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest

from airflow_lab.cluster import engine
from airflow_lab.drills import scenarios
from airflow_lab.drills.workload import TimedOut, Workload
from airflow_lab.errors import LabError
from airflow_lab.project import identity
from airflow_lab.project.folder import Project
from airflow_lab.sandbox import lifetime
from driving import eventually, run, start
from real_data import ROOT

CASES = ROOT.parent / "shared/cases/verdicts.py"
# Not among the subjects, which are always there: `doctor` rightly complains of this start date.
STARTS_NOW = """
from datetime import UTC, datetime
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("starts_now", schedule="@daily", start_date=datetime.now(UTC)):
    statement = "INSERT INTO subject.done VALUES ('{{ ds }}') ON CONFLICT DO NOTHING"
    SQLExecuteQueryOperator(task_id="write", conn_id="warehouse", sql=statement)
"""
WHOLE_DAYS = """
    SELECT day FROM (SELECT day, sum(trips) AS trips FROM daily_zone WHERE fleet = 'yellow' GROUP BY 1) AS d
    FULL JOIN (SELECT period AS day, rows_loaded FROM load_audit WHERE fleet = 'yellow' AND grain = 'day') AS a
        USING (day)
    WHERE trips IS DISTINCT FROM rows_loaded
"""


def failures(report):
    return {dag.dag: sorted({trial.scenario for trial in dag.trials if trial.verdict == "FAIL"}) for dag in report.dags}


def sandboxes():
    return set(lifetime.folder().glob("tmp-*/"))


def state_of(lab):
    files = {
        path: path.read_bytes()
        for top in (lab.data, lab.project.state.joinpath("source"))
        for path in top.rglob("*")
        if path.is_file()
    }
    return files, lab.sql("TABLE subject.sales"), lab.sql("TABLE daily_zone"), lab.metadata.rows("TABLE dag_run")


def test_taxi_daily_passes_and_a_reader_never_sees_part_of_a_day(lab, subjects, blank):
    seen, torn, done = [], [], threading.Event()

    def read():
        copy = eventually(lambda: lab.drills.ground, 300).lab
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
                continue  # The warehouse is replaced between trials.

    threading.Thread(target=read, daemon=True).start()
    try:
        report = lab.drill("taxi_daily")
    finally:
        done.set()
    assert report
    trials = report.dags[0].trials
    counts = Counter(trial.scenario for trial in trials if trial.verdict == "PASS")
    # Two files are each created, filled and renamed, and four statements load the day.
    assert counts == {"rerun": 1, "crash-after": 3, "cut-write": 10, "order": 2, "late-rerun": 1}
    for fault in (
        "connection cut at INSERT daily_zone",
        "killed halfway through write data/",
        "killed just before rename",
    ):
        assert any(fault in trial.fault for trial in trials)
    assert len(set(seen)) >= 3, "the reader saw no day, one day and two days"
    assert torn == []


@pytest.fixture(scope="module")
def plain_insert(lab, subjects):
    """One failed drill from the command line, and the state of the user's lab before it."""
    before = state_of(lab), sandboxes()
    arguments = ["drill", "--dag", "plain_insert", "--date", "2024-01-15", "--only", "crash-after"]
    result = run(lab.project.root, "airflow-lab", *arguments, ok=False)
    return result, max((lab.project.state / "drills").iterdir()), before, (state_of(lab), sandboxes())


def test_a_failure_shows_its_story_rows_cause_and_command(plain_insert):
    result, *_ = plain_insert
    assert result.returncode == 1
    assert result.stdout.splitlines()[-1].startswith("FAIL")
    for part in (
        "write, try 1: INSERT subject.sales → FAULT: killed before Airflow heard",
        "write, try 2: INSERT subject.sales",
        "subject.sales has 1 extra row",
        "extra  2024-01-15  5",
        "adds its rows again",
        "Repeat: airflow-lab drill --dag plain_insert --date 2024-01-15 --only crash-after",
    ):
        assert part in result.stdout


def test_a_drill_keeps_json_junit_and_logs(plain_insert):
    _, folder, *_ = plain_insert
    assert json.loads((folder / "report.json").read_text())["verdict"] == "FAIL"
    assert len(ElementTree.parse(folder / "junit.xml").findall(".//failure")) == 1
    assert "forced by airflow-lab" in "".join(path.read_text() for path in folder.rglob("*.log"))


def test_a_drill_changes_nothing_in_the_users_lab_and_removes_its_sandbox(plain_insert):
    *_, before, after = plain_insert
    assert after == before


@pytest.mark.parametrize(("dag_id", "scenario"), [("marker_first", "cut-write"), ("wipes_other_days", "order")])
def test_a_mistake_fails_only_in_the_scenario_that_exposes_it(lab, subjects, dag_id, scenario):
    assert failures(lab.drill(dag_id, only=f"rerun,{scenario}")) == {dag_id: [scenario]}


def test_ids_and_times_that_differ_fail_nothing(lab, subjects):
    (sound,) = lab.drill("sound_with_ids_and_times", only="crash-after,order,late-rerun").dags
    assert sound.verdict == "PASS"
    assert any(note.startswith("subject.lines: batch") for note in sound.left_out)
    assert {trial.note for trial in sound.trials if trial.scenario == "crash-after"} == {
        "retries ran out; cleared once"
    }


def test_the_copy_of_the_warehouse_keeps_its_settings(lab, subjects):
    lab.sql("ALTER DATABASE warehouse SET search_path = subject, public")
    try:
        assert lab.drill("relies_on_search_path", only="rerun")
    finally:
        lab.sql("ALTER DATABASE warehouse RESET search_path")


@pytest.mark.slow
@pytest.mark.skipif(not CASES.exists(), reason="the cases are not in ../shared/cases")
def test_every_dag_of_the_shared_cases_gets_the_verdict_in_its_name(lab, dag_file):
    dag_file("dags/verdicts.py", CASES.read_text())
    exposing = {
        "crash-after": ["fail_exact_decimal", "pass_large_value"],
        "cut-write": [
            f"{verdict}_{name}" for verdict in ("fail", "pass") for name in ("cursor_after_commit", "half_written_file")
        ],
        "order": ["fail_history_out_of_order"],
        "rerun,late-rerun": ["fail_wall_clock"],
    }
    dags = [dag for only, names in exposing.items() for dag in lab.drill(*names, date="2024-01-15", only=only).dags]
    assert {dag.dag: dag.verdict for dag in dags} == {dag.dag: dag.dag[:4].upper() for dag in dags}
    assert "depends on the clock" in dags[-1].trials[-1].cause


@pytest.mark.slow
def test_each_mistake_of_a_repeat_fails(lab, subjects):
    names = ["counter", "stamped_duplicates", "appends_to_file", "moves_its_input", "spawns_by_asset"]
    expected = {name: ["crash-after", "rerun"] for name in names}
    # TriggerDagRunOperator remembers the run that it made, and makes no second one when it is cleared.
    expected |= {"spawns_by_trigger": ["crash-after"]}
    assert failures(lab.drill(*expected, only="rerun,crash-after")) == expected


@pytest.mark.slow
def test_runs_that_share_a_staging_file_fail_together(lab, subjects):
    assert [trial.verdict for trial in lab.drill("shared_staging", only="order").dags[0].trials] == ["PASS", "FAIL"]


@pytest.mark.slow
def test_a_swallowed_error_is_named_as_the_cause(lab, subjects):
    (dag,) = lab.drill("swallows_errors", only="cut-write").dags
    assert {(trial.verdict, "swallowed the error" in trial.cause) for trial in dag.trials} == {("FAIL", True)}


@pytest.mark.slow
def test_sound_dags_that_look_suspicious_pass(lab, subjects):
    report = lab.drill("sound_with_shapes", "sound_upsert", "declared_log_and_snapshot")
    assert report
    assert "write_x killed" in [trial.fault for trial in report.dags[1].trials]


@pytest.mark.slow
def test_a_dag_that_starts_now_is_drilled_like_any_other(lab, subjects, dag_file):
    dag_file("dags/starts_now.py", STARTS_NOW)
    assert lab.drill("starts_now", only="rerun,order,late-rerun")


@pytest.mark.slow
def test_what_cannot_be_judged_is_inconclusive_with_its_reason(lab, subjects):
    reasons = {
        "writes_elsewhere": "changed nothing",
        "always_fails": "With no fault at all",
        "green_but_failed": "load failed",
        "inserts_no_rows": "wrote no rows",
        "random_row_count": "Clean runs differ in subject.sales",
    }
    report = lab.drill(*reasons, only="rerun")
    assert {dag.verdict for dag in report.dags} == {"INCONCLUSIVE"}
    for dag, reason in zip(report.dags, reasons.values(), strict=True):
        assert reason in dag.trials[-1].note


@pytest.mark.slow
def test_a_date_that_is_loaded_already_exits_2_and_suggests_another(lab, blank):
    lab.seed("yellow", "2022-02", rows=5000)
    assert lab.trigger("taxi_daily", "2022-02-02")
    loaded = run(lab.project.root, "airflow-lab", "drill", "--dag", "taxi_daily", "--date", "2022-02-02", ok=False)
    assert loaded.returncode == 2
    assert loaded.stdout.splitlines()[-1].startswith("INCONCLUSIVE")
    assert "try --date " in loaded.stdout


@pytest.mark.slow
def test_a_connection_and_a_link_out_of_data_stay_behind_unless_carried(lab, subjects, declare, tmp_path):
    own = {"connection_id": "my_own", "conn_type": "postgres", "host": "lab-postgres", "schema": "warehouse"}
    lab.api.call(
        "POST", "/api/v2/connections", own | {"login": "warehouse", "password": lab.cluster.settings.warehouse_password}
    )
    (lab.data / "outside").symlink_to(tmp_path)
    try:
        report = lab.drill("uses_own_connection", only="rerun")
    finally:
        (lab.data / "outside").unlink()
    assert "`my_own` isn't defined" in report.dags[0].trials[-1].note
    assert {"the connection my_own", "the link data/outside"} <= set(report.not_carried)

    declare(carry=[*lab.project.config.carry, "my_own"])
    carried = lab.drill("uses_own_connection", only="rerun")
    assert "the connection my_own" not in carried.not_carried
    # It came along, and its host is now the sandbox's Postgres, which has a password of its own.
    assert "password authentication failed" in carried.dags[0].trials[-1].note


@pytest.mark.release
@pytest.mark.parametrize("dag_id", Project.find(ROOT).config.drills)
def test_every_bundled_dag_passes_every_scenario(lab, blank, dag_id):
    assert lab.drill(dag_id, only="all")


@pytest.mark.slow
@pytest.mark.parametrize(("timeouts", "verdict"), [(1, "PASS"), (2, "FAIL")])
def test_a_trial_that_times_out_fails_only_if_it_does_so_again(lab, subjects, monkeypatch, timeouts, verdict):
    see_through, left = Workload.see_through, [TimedOut("The run had not ended.")] * timeouts

    def after_a_pause(work):
        cleared = see_through(work)
        if left:
            raise left.pop()
        return cleared

    monkeypatch.setattr(Workload, "see_through", after_a_pause)
    assert lab.drill("sound_upsert", only="rerun").verdict == verdict


@pytest.mark.slow
def test_an_error_of_the_labs_own_keeps_the_finished_trials(lab, subjects, monkeypatch):
    monkeypatch.setitem(scenarios.ALL, "order", lambda _: 1 / 0)
    report = lab.drill("counter", only="rerun,order")
    assert "ZeroDivisionError" in report.summary
    saved = json.loads((report.folder / "report.json").read_text())
    assert (saved["verdict"], saved["dags"][0]["trials"][0]["verdict"]) == ("INCONCLUSIVE", "FAIL")


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_drill_changes_nothing_and_its_sandbox_is_removed(lab, subjects, make, how):
    before, others = state_of(lab), sandboxes()
    shutil.rmtree(lab.project.state / "drills", ignore_errors=True)
    process = start(lab.project.root, "drill", "--dag", "sound_upsert")
    eventually(
        lambda: list((lab.project.state / "drills").glob("*/logs/sound_upsert/*crash-after*")) and sandboxes() - others,
        300,
    )
    (root,) = sandboxes() - others
    project = identity.read(root).project
    os.killpg(process.pid, how)
    said = process.communicate(timeout=120)[0]
    assert "Traceback" not in said
    if how == signal.SIGKILL:
        make("up")
    else:
        assert re.search(r"rerun .* PASS", said)
    assert (engine.containers(project), engine.volumes(project), root.exists()) == ([], [], False)
    assert state_of(lab) == before
