from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pendulum
import pytest
from airflow.serialization.encoders import coerce_to_core_timetable

from lab_runtime import schedules
from lab_runtime.policy import cap_retry_delay
from pipelines import alerts

TAXI = ["green_daily", "green_monthly", "taxi_daily", "taxi_monthly"]
ALL = sorted([*TAXI, "partner_bookings", "schedule_demo", "taxi_marts", "zone_fees"])


def test_exactly_the_documented_dags_import_without_warnings(bag):
    assert not bag.import_errors
    assert not bag.captured_warnings
    assert sorted(bag.dags) == ALL


@pytest.mark.parametrize("dag_id", ALL)
def test_every_dag_keeps_the_house_rules(bag, dag_id):
    dag = bag.dags[dag_id]
    assert dag.doc_md
    assert dag.tags
    assert dag.catchup == (dag_id == "schedule_demo")
    assert dag.on_failure_callback is alerts.run_failed
    for task in dag.tasks:
        assert task.owner != "airflow"
        assert task.retries
        assert task.execution_timeout
        assert task.on_failure_callback == [alerts.task_failed]


@pytest.mark.parametrize(
    ("dag_id", "chain"),
    [
        ("taxi_daily", "extract validate load"),
        ("green_monthly", "month_to_process extract validate transform load_summary"),
        ("partner_bookings", "wait_for_files load archive files_remain run_again"),
        ("zone_fees", "wait_for_files load post_updates archive files_remain run_again"),
    ],
)
def test_tasks_run_in_the_documented_order(bag, dag_id, chain):
    dag = bag.dags[dag_id]
    assert set(dag.task_ids) == set(chain.split())
    for before, after in pairwise(chain.split()):
        assert after in dag.get_task(before).downstream_task_ids


@pytest.mark.parametrize(
    ("dag_id", "retries", "delay", "year"),
    [("taxi_daily", 2, timedelta(minutes=5), 2011), ("green_monthly", 3, timedelta(hours=6), 2014)],
)
def test_dag_files_keep_production_values(bag, dag_id, retries, delay, year):
    assert {(task.retries, task.retry_delay) for task in bag.dags[dag_id].tasks} == {(retries, delay)}
    assert bag.dags[dag_id].start_date == datetime(year, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("dag_id", "logical_date", "starts"),
    [("taxi_daily", "2024-01-01", "2024-01-02"), ("taxi_monthly", "2024-01-03T06:00", "2024-01-03T06:00")],
)
def test_a_day_runs_after_it_ends_and_a_month_on_the_third(bag, dag_id, logical_date, starts):
    timetable = coerce_to_core_timetable(bag.dags[dag_id].timetable)
    run = next(schedules.runs(timetable, pendulum.datetime(2024, 1, 1), None))
    assert (run.logical_date, run.run_after) == (pendulum.parse(logical_date), pendulum.parse(starts))


@pytest.mark.parametrize(("cap", "delay"), [("2", timedelta(seconds=2)), ("", timedelta(hours=6))])
def test_the_policy_caps_retry_delays_unless_it_is_off(monkeypatch, cap, delay):
    from airflow.sdk import BaseOperator

    monkeypatch.setenv("LAB_RETRY_DELAY", cap)
    task = BaseOperator(task_id="t", retry_delay=timedelta(hours=6))
    cap_retry_delay(task)
    assert task.retry_delay == delay
