import json
import os
import signal

import pytest

from airflow_lab.airflow.api import dag_path
from driving import eventually, returned, run, start, tasks_at_once

DAG = """
from airflow.sdk import dag, task
import my_steps
@dag
def edited():
    for name in my_steps.NAMES:
        task(task_id=name)(lambda: my_steps.VALUE)()
edited()
"""


def runs_of(lab, dag_id):
    return lab.metadata.rows("SELECT run_id, state FROM dag_run WHERE dag_id = %s ORDER BY logical_date", [dag_id])


def is_paused(lab, dag_id):
    return lab.api.call("GET", dag_path(dag_id))["is_paused"]


def test_a_paused_dag_runs_only_what_was_asked_and_stays_paused(lab, make, blank):
    assert (
        "echo: 3 runs, 2024-02-28 to 2024-03-01" in make("backfill", DAG="echo", FROM="2024-2-28", TO="2024-03-01").text
    )
    make("trigger", DAG="echo", DATE="2024-03-02")
    assert [run["state"] for run in runs_of(lab, "echo")] == ["success"] * 4
    assert is_paused(lab, "echo")


def test_an_unpaused_dag_stays_unpaused(lab):
    lab.api.call("PATCH", dag_path("limited"), {"is_paused": False})
    outcome = lab.trigger("limited")
    assert outcome
    assert lab.metadata.rows("SELECT 1 FROM dag WHERE dag_id = 'limited' AND NOT is_paused AND NOT is_draining")
    lab.api.call("PATCH", dag_path("limited"), {"is_paused": True})


def test_a_paused_dags_other_queued_runs_are_never_started(lab, make, blank):
    lab.api.call("POST", dag_path("echo", "dagRuns"), {"logical_date": None, "dag_run_id": "parked"})
    assert "such as parked" in make("trigger", ok=False, DAG="echo").stderr
    assert runs_of(lab, "echo") == [{"run_id": "parked", "state": "queued"}]
    lab.api.call("DELETE", dag_path("echo", "dagRuns", "parked"))


def test_a_date_runs_again_with_the_scheduled_interval_and_without_its_old_conf(lab, make, blank):
    conf = {"text": 'it\'s "$(x)"; ${HOME}'}
    make("trigger", DAG="echo", DATE="2024-01-15", CONF=json.dumps(conf))
    ((run_id, _),) = (run.values() for run in runs_of(lab, "echo"))
    (first,) = returned(lab, "echo", run_id)
    assert (first["conf"], first["interval"]) == (conf, ["2024-01-15", "2024-01-16"])
    make("trigger", DAG="echo", DATE="2024-01-15")
    assert returned(lab, "echo", run_id)[0]["conf"] == {}


def test_a_backfill_mends_the_interval_and_conf_of_a_run_that_was_triggered_by_hand(lab, blank):
    body = {"logical_date": "2024-01-15T00:00:00Z", "dag_run_id": "by_hand", "conf": {"old": 1}, "drain_dag": True}
    lab.api.call("POST", dag_path("echo", "dagRuns"), body)
    assert lab.backfill("echo", "2024-01-15")
    (found,) = returned(lab, "echo", "by_hand")
    assert (found["conf"], found["interval"]) == ({}, ["2024-01-15", "2024-01-16"])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("trigger --dag echo --date 2019-12-31", "before the start_date"),
        ("trigger --dag echo --date 2999-01-01", "in the future"),
        ("trigger --dag echo --date 01/02/2024", "more than one way"),
        ("trigger --dag echo --conf [1]", "JSON object"),
        ("trigger --dag ecko", "Nearest: echo"),
        ("trigger --dag taxi_monthly --date 2024-01-15", "next is at 2024-02-03T06:00"),
        ("trigger --dag schedule_demo --date 2020-09-04", "after the end_date"),
        ("backfill --dag echo --from 2024-01-05 --to 2024-01-01", "Swap them"),
        ("backfill --dag echo --from 2019-12-30 --to 2020-01-02", "before the start_date"),
        ("backfill --dag limited --month 2024-01", "no time schedule"),
        ("clear --dag echo --date 2021-01-01", "has no run"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(lab, blank, arguments, says):
    result = run(lab.project.root, "airflow-lab", *arguments.split(), ok=False)
    assert (result.returncode, says in result.stderr) == (2, True), result.stderr
    assert not lab.metadata.rows("SELECT 1 FROM dag_run")


@pytest.mark.parametrize(
    ("dag_id", "dates"),
    [("every_third_day", ["04T06", "07T06"]), ("fires_a_day_later", ["03T00", "04T00", "05T00", "06T00", "07T00"])],
)
def test_a_range_means_the_logical_dates_that_the_schedule_really_has(lab, dag_id, dates):
    outcome = lab.backfill(dag_id, "2024-01-03", "2024-01-07")
    assert outcome
    assert [f"{run.logical_date:%dT%H}" for run in outcome.runs] == dates


def test_two_backfills_at_once_are_both_right(lab, blank):
    both = [
        start(lab.project.root, "backfill", "--dag", "echo", "--from", first, "--to", "2024-01-08")
        for first in ("2024-01-01", "2024-01-05")
    ]
    said = [process.communicate(timeout=120)[0] for process in both]
    assert "8 of 8 runs succeeded" in said[0]
    assert "4 of 4 runs succeeded" in said[1]
    assert is_paused(lab, "echo")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_after_an_interrupted_backfill_the_next_one_works(lab, make, blank, how):
    with lab.fail("echo", "report", how="hang") as fault:
        process = start(lab.project.root, "backfill", "--dag", "echo", "--from", "2024-01-01", "--to", "2024-01-03")
        eventually(lambda: fault.fired)
        os.killpg(process.pid, how)
        said = process.communicate(timeout=30)[0]
    assert how == signal.SIGKILL or "go on in the lab" in said
    make("heal")
    make("backfill", DAG="echo", FROM="2024-01-01", TO="2024-01-03")
    assert is_paused(lab, "echo")


def test_trigger_runs_the_code_on_disk_now_also_from_an_imported_module(lab, make, dag_file):
    dag_file("dags/edited.py", DAG)
    for names, value in ((["a"], 1), (["a", "b"], 2)):
        dag_file("dags/my_steps.py", f"NAMES = {names}\nVALUE = {value}\n")
        (finished,) = lab.trigger("edited").runs
        assert returned(lab, "edited", finished.run_id) == [value] * len(names)

    dag_file("dags/my_steps.py", "NAMES = []\n1 / 0\n")
    said = make("trigger", ok=False, DAG="edited").stderr
    assert 'dags/my_steps.py", line 2' in said
    assert "ZeroDivisionError" in said
    assert "edited.py" in make("check", ok=False, NAME="no_import_errors").stdout

    dag_file("dags/my_steps.py", "NAMES = []\n")
    assert "no tasks" in make("trigger", ok=False, DAG="edited").stdout


def test_an_edited_plugin_restarts_the_services_that_hold_it(lab, make, dag_file):
    dag_file("dags/edited.py", DAG)
    for value in (1, 2):
        dag_file("plugins/my_steps.py", f"NAMES = ['v{value}']\nVALUE = {value}\n")
        result = make("trigger", DAG="edited", FORMAT="json")
        assert "plugins/my_steps.py has changed: restarting" in result.stderr
        assert returned(lab, "edited", json.loads(result.stdout)["runs"][0]["run_id"]) == [value]


@pytest.mark.slow
def test_a_projects_own_cluster_policy_works_beside_the_labs(lab, dag_file):
    dag_file("plugins/airflow_local_settings.py", "def task_policy(task):\n    task.retries = 1\n")
    with lab.fail("echo", "report") as fault:
        assert lab.trigger("echo").task("report").tries == 2
    assert fault.fired
    (lab.project.plugins / "airflow_local_settings.py").write_text("")
    lab.refresh("echo")


def test_doctor_and_trigger_name_a_missing_pool_and_doctor_a_dag_that_is_never_built(lab, make, dag_file):
    assert "No problems found" in make("doctor").stdout
    source = "from airflow.sdk import dag, task\n@dag\ndef {}():\n    task(task_id='t', pool='gone')(lambda: 1)()\n"
    dag_file("dags/poolless.py", source.format("poolless") + "poolless()\n")
    dag_file("dags/uncalled.py", source.format("uncalled"))
    said = make("doctor", ok=False).stdout
    assert "poolless.t would never run: there is no pool 'gone'" in said
    assert "dags/uncalled.py gives Airflow no DAG" in said
    assert "pool 'gone' does not exist" in make("trigger", ok=False, DAG="poolless").stderr
    lab.metadata.rows("DELETE FROM dag_run WHERE dag_id = 'poolless'")


@pytest.mark.parametrize(("dag_id", "limit"), [("limited", 2), ("pooled", 3)])
def test_a_dags_task_limit_and_a_pool_are_respected(lab, blank, dag_id, limit):
    assert tasks_at_once(lab, dag_id) == limit


def test_debug_stops_at_a_breakpoint_fails_with_the_task_and_leaves_no_history(lab, make, dag_file, blank):
    dag_file(
        "dags/debugged.py",
        "from airflow.sdk import dag, task\n@dag\ndef debugged():\n"
        "    @task\n    def first():\n        secret = 6 * 7\n        breakpoint()\n"
        "    @task\n    def second():\n        raise ValueError('boom')\n"
        "    first() >> second()\ndebugged()\n",
    )
    debug = ("make", "debug", "DAG=debugged", "DATE=2024-01-01")
    assert "(Pdb) 42" in run(lab.project.root, *debug, "TASK=first", input="p secret\nc\n").stdout
    assert "Failed: second" in run(lab.project.root, *debug, input="c\n", ok=False).stdout
    output = make("debug", DAG="echo", DATE="2024-01-15").text
    assert "'interval': ['2024-01-15', '2024-01-16']" in output
    assert "Traceback" not in output
    assert not lab.metadata.rows("SELECT 1 FROM dag_run UNION SELECT 1 FROM pg_database WHERE datname LIKE 'debug%'")
