import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from airflow_lab.airflow.api import dag_path
from driving import eventually
from real_data import EXPECTED, TLC, needs_real_data

DAYS = "SELECT day::text, count(*) AS zones, sum(trips) AS trips, sum(fares) * 100 AS cents FROM daily_zone GROUP BY 1"
EVERYTHING = "SELECT * FROM daily_zone ORDER BY 1, 2, 3"


@needs_real_data
def test_a_real_month_is_loaded_to_the_cent_and_a_second_backfill_changes_nothing(lab, make, blank):
    name = "green_tripdata_2024-03.parquet"
    make("seed", FILE=TLC / "trips" / name)
    make("backfill", DAG="green_daily", FROM="2024-03-01", TO="2024-03-31")
    assert {row.pop("day"): list(row.values()) for row in lab.sql(DAYS)} == EXPECTED[name]["days"]
    assert lab.sql("SELECT DISTINCT origin FROM load_audit") == [{"origin": "real"}]
    assert make("logs", SERVICE="source").stdout.count(f"GET /trip-data/{name}") == 1

    before = lab.sql(EVERYTHING)
    make("backfill", DAG="green_daily", MONTH="2024-03")
    assert lab.sql(EVERYTHING) == before
    make("check")


@needs_real_data
def test_the_wrong_month_is_refused_by_seed_and_if_forced_by_the_pipeline_at_once(lab, make, blank):
    wrong = TLC / "awkward/wrong-month/green_tripdata_2025-01.parquet"
    assert "wrong month" in make("seed", ok=False, FILE=wrong).stderr
    make("seed", FILE=wrong, FORCE=1)
    said = make("trigger", ok=False, DAG="green_daily", DATE="2025-01-31").stdout
    assert "extract failed on try 1" in said
    assert "green_tripdata_2025-01.parquet: the file holds the wrong month" in said
    assert lab.sql(EVERYTHING) == []


def test_an_unpublished_month_is_retried_and_alerts_once(lab, make, blank, new_alerts):
    said = make("trigger", ok=False, DAG="green_daily", DATE="2019-05-05").stdout
    assert "extract failed on try 3" in said
    assert "make seed FLEET=green MONTH=2019-05" in said
    (alert,) = eventually(lambda: new_alerts("green_daily"))
    assert alert["task"] == "extract"
    assert "2019-05 is not published" in alert["error"]
    assert alert["log"].startswith(f"{lab.cluster.url}/dags/green_daily/runs/")
    assert "SourceUnavailable" in make("status").stdout


def test_an_empty_day_fails_validate_and_load_never_starts(lab, blank):
    lab.seed("green", "2022-01", rows=1)
    outcome = lab.trigger("green_daily", "2022-01-20")
    assert "no green trips to load" in outcome.task("validate").error
    assert outcome.task("load").state == "upstream_failed"


def test_a_run_without_a_logical_date_takes_the_day_parameter_or_says_so(lab, make, blank):
    lab.seed("green", "2022-02", rows=5000)
    assert "needs the `day` parameter" in make("trigger", ok=False, DAG="green_daily").stdout
    make("trigger", DAG="green_daily", CONF=json.dumps({"day": "2022-02-03"}))
    assert [row["day"] for row in lab.sql(DAYS)] == ["2022-02-03"]
    assert lab.check()


def test_runs_that_load_one_day_at_once_leave_it_once(lab, blank):
    lab.seed("green", "2022-02", rows=5000)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda _: lab.trigger("green_daily", conf={"day": "2022-02-04"}), range(4)))
    assert all(outcomes)
    assert {task.tries for outcome in outcomes for task in outcome.runs[0].tasks} == {1}
    assert lab.check()


def test_clear_runs_a_task_and_its_downstream_again(lab, make, blank):
    lab.seed("green", "2022-02", rows=5000)
    assert lab.trigger("green_daily", "2022-02-05")
    before = lab.sql(EVERYTHING)
    lab.sql("DELETE FROM daily_zone")
    (cleared,) = json.loads(make("clear", DAG="green_daily", DATE="2022-02-05", TASK="validate", FORMAT="json").stdout)[
        "runs"
    ]
    assert {task["task_id"]: task["tries"] for task in cleared["tasks"]} == {"extract": 1, "validate": 2, "load": 2}
    assert lab.sql(EVERYTHING) == before


def test_real_data_replaces_synthetic_and_check_names_the_stale_days(lab, make, blank, tmp_path):
    lab.seed("green", "2022-03", rows=5000, force=True)
    assert lab.backfill("green_daily", "2022-03-01", "2022-03-02")
    real = tmp_path / "green_tripdata_2022-03.csv"
    real.write_text(
        "lpep_pickup_datetime,PULocationID,DOLocationID,fare_amount,tip_amount\n2022-03-01 10:00:00,7,7,9.99,0\n"
    )
    make("seed", FILE=real)
    assert lab.trigger("green_daily", "2022-03-01")
    assert lab.sql(DAYS + " ORDER BY 1")[0] == {"day": "2022-03-01", "zones": 1, "trips": 1, "cents": 999}
    (stale,) = lab.check("no_stale_periods").checks[0].rows
    assert (str(stale["period"]), stale["origin"]) == ("2022-03-02", "synthetic")


def test_unpausing_loads_yesterday_from_the_default_seed(lab, make, blank):
    make("seed", ROWS=5000)
    lab.api.call("PATCH", dag_path("taxi_daily"), {"is_paused": False})
    try:
        eventually(lambda: lab.metadata.rows("SELECT 1 FROM dag_run WHERE state = 'success'"))
    finally:
        lab.api.call("PATCH", dag_path("taxi_daily"), {"is_paused": True})
    (started,) = lab.metadata.rows("SELECT start_date FROM dag_run WHERE start_date <= %s", [datetime.now(UTC)])
    assert [row["day"] for row in lab.sql(DAYS)] == [str(started["start_date"].date() - timedelta(days=1))]
