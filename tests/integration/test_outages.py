"""The cluster under strain. All slow."""

import pytest

from airflow_lab.airflow import faults
from airflow_lab.cluster import engine
from driving import eventually, tasks_at_once

pytestmark = pytest.mark.slow


def test_the_cluster_recovers_from_every_outage_with_the_right_data(lab, blank):
    report = lab.drill("taxi_daily", only="outage")
    assert report
    trials = report.dags[0].trials
    assert len(trials) == 6
    assert [trial.note for trial in trials] == [""] * 6, "it recovered by itself"
    assert max(trial.recovery_seconds for trial in trials) <= 60


def test_a_worker_killed_on_the_last_try_raises_exactly_one_alert(lab, new_alerts):
    with lab.fail("alerting", "once", how="hang") as fault:
        run_id = lab.runs.create("alerting", None, {}, drain=True)
        eventually(lambda: fault.fired)
        lab.kill("worker")
    lab.heal()
    assert not lab.wait("alerting", [run_id])
    with lab.fail("alerting", "once", how="kill"):
        later = lab.trigger("alerting").runs[0].run_id
    eventually(lambda: later in [alert["run"] for alert in new_alerts("alerting")])
    assert [alert["run"] for alert in new_alerts("alerting")] == [run_id, later]


def test_after_redis_restarts_the_worker_takes_as_many_tasks_as_before(lab):
    engine.docker("restart", "--time=0", lab.cluster.select("redis")[0].id)
    assert lab.trigger("echo").task("report").tries == 1
    assert tasks_at_once(lab) == 8


def test_a_task_that_outlasts_a_restart_of_redis_takes_only_its_own_slot(lab, make):
    held = faults.arm(lab.project, [faults.Fault("echo", "report", "hold")])
    run_id = lab.runs.create("echo", None, {}, drain=True)
    eventually(lambda: held.fired)
    engine.docker("restart", "--time=0", lab.cluster.select("redis")[0].id)
    other = lab.runs.create("alerting", None, {}, drain=True)
    eventually(lambda: lab.metadata.rows("SELECT 1 FROM dag_run WHERE run_id = %s AND state = 'success'", [other]))
    assert tasks_at_once(lab) == 7
    held.release()
    assert lab.wait("echo", [run_id]).task("report").tries == 1


def test_status_names_a_worker_that_is_up_but_frozen_and_up_restarts_it(lab, make):
    worker = lab.cluster.select("worker")[0].id
    engine.docker("exec", worker, "sh", "-c", "kill -STOP $(cut -d' ' -f1 /proc/1/task/1/children)")
    eventually(lambda: any(item.problem for item in lab.health.survey(lab.cluster.containers())), 20)
    assert "worker-1       not taking tasks" in make("status", ok=False).stdout
    make("up")
    assert lab.trigger("echo")


def test_a_task_that_runs_out_of_memory_is_retried_and_the_cluster_survives(lab):
    before = lab.cluster.containers()
    outcome = lab.trigger("hungry")
    assert outcome
    assert outcome.task("eat").tries == 2
    assert lab.cluster.containers() == before


def test_a_backfill_of_400_days_counts_every_run(lab, make, blank):
    assert "400 of 400 runs succeeded" in make("backfill", DAG="echo", FROM="2021-01-01", TO="2022-02-04").stdout
    assert lab.metadata.rows("SELECT count(*) FROM dag_run WHERE state = 'success'") == [{"count": 400}]


def test_a_month_of_30_million_rows_loads_in_a_worker_with_1500_mb(lab, blank):
    lab.seed("yellow", "2015-01", rows=30_000_000)
    worker = lab.cluster.select("worker")[0].id
    engine.docker("update", "--memory=1500m", "--memory-swap=1500m", worker)
    try:
        outcomes = [lab.trigger("taxi_monthly", "2015-01"), lab.trigger("taxi_daily", "2015-01-15")]
        assert {task.tries for outcome in outcomes for task in outcome.runs[0].tasks} == {1}
        assert lab.sql("SELECT rows_read FROM load_audit WHERE grain = 'month'") == [{"rows_read": 30_000_000}]
        assert lab.check()
    finally:
        engine.docker("update", "--memory=4g", "--memory-swap=4g", worker)
        for path in (*(lab.project.state / "source").rglob("*2015-01*"), *lab.data.glob("*/yellow/*2015-01/*")):
            path.unlink()


def test_busy_cores_and_a_long_wait_for_a_slot_fail_no_first_try(lab, blank):
    outcome = lab.trigger("soak")
    assert outcome
    assert {task.tries for task in outcome.runs[0].tasks} == {1}
    waits = "SELECT min(start_date - scheduled_dttm) > '5 min' AS long FROM task_instance WHERE task_id LIKE 'late%'"
    assert lab.metadata.rows(waits) == [{"long": True}]
