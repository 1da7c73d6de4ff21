import json
from datetime import datetime

from airflow_lab.airflow.api import dag_path
from driving import eventually


def test_the_live_scheduler_makes_exactly_the_predicted_runs(lab, make, blank):
    (predicted,) = json.loads(make("schedule", DAG="schedule_demo", UNTIL="2021-01-01", FORMAT="json").stdout).values()
    assert [run["logical_date"][5:10] for run in predicted] == ["08-17", "08-21", "08-24", "08-28", "08-31"]
    lab.api.call("PATCH", dag_path("schedule_demo"), {"is_paused": False})
    eventually(
        lambda: lab.metadata.rows("""
            SELECT 1 FROM dag d WHERE dag_id = 'schedule_demo' AND next_dagrun IS NULL
            AND (SELECT bool_and(state = 'success') FROM dag_run WHERE dag_id = d.dag_id)
        """)
    )
    lab.api.call("PATCH", dag_path("schedule_demo"), {"is_paused": True})
    made = lab.metadata.rows(
        "SELECT logical_date, data_interval_end AS interval_end, run_after AS starts_at FROM dag_run ORDER BY 1"
    )
    assert made == [{key: datetime.fromisoformat(run[key]) for key in made[0]} for run in predicted]
    branches = "SELECT task_id FROM task_instance WHERE state = 'success' AND task_id LIKE 'week%' ORDER BY run_id"
    assert [row["task_id"] for row in lab.metadata.rows(branches)] == ["weekdays", "weekend"] * 2 + ["weekdays"]


def test_schedule_prints_both_semantics(make):
    said = make("schedule", CRON="@daily", START="2020-09-05", UNTIL="2020-09-09").stdout
    interval, trigger = said.split("Trigger semantics")
    assert "4 run(s) with catchup on and 1 with catchup off" in interval
    assert "5 run(s) with catchup on" in trigger
    assert "not a preset" in make("schedule", ok=False, CRON="often", START="2020-09-05").stderr
