import json
from concurrent.futures import ThreadPoolExecutor

import duckdb

from driving import eventually
from real_data import EXPECTED, TLC, needs_real_data

SUMMARY = "SELECT fleet, month, borough, trips, fares, tips FROM monthly_borough ORDER BY 1, 2, 3"


@needs_real_data
def test_every_real_month_gives_its_totals_and_boroughs(lab, make, blank):
    make("seed", FILE=TLC / "zones/taxi_zone_lookup.csv")
    for name, expected in EXPECTED.items():
        month = name[15:22]
        make("seed", FILE=TLC / "trips" / name)
        assert f"one run, for {month}" in make("trigger", DAG="green_monthly", MONTH=month).stderr
        rows = lab.sql("SELECT * FROM monthly_borough WHERE month = %s", [f"{month}-01"])
        assert {row["borough"]: row["trips"] for row in rows} == expected["trips_by_borough"]
        assert sum(row["fares"] for row in rows) * 100 == expected["fare_cents"]
        clean = duckdb.connect().read_parquet(str(lab.data / f"clean/green/month={month}/trips.parquet"))
        assert clean.aggregate("count(*), sum(fare_amount) * 100").fetchall() == [
            (expected["trips"], expected["fare_cents"])
        ]
    make("check")


def test_a_month_under_its_floor_is_retried_three_times_and_loads_nothing(lab, make, blank):
    lab.seed("yellow", "2022-04", rows=5000)
    said = make("trigger", ok=False, DAG="taxi_monthly", MONTH="2022-04").stdout
    assert "validate failed on try 4" in said
    assert "fewer than min_rows (1,000,000)" in said
    assert lab.sql(SUMMARY) == []
    make("trigger", DAG="taxi_monthly", MONTH="2022-04", CONF=json.dumps({"min_rows": 5000}))
    assert lab.check()


def test_parallel_months_lose_nothing_while_a_user_holds_the_duckdb_file(lab, blank):
    lab.seed(month="2022-05", last_month="2022-07", rows=5000)
    assert lab.trigger("green_monthly", "2022-05", {"min_rows": 1})
    path = lab.data / "monthly.duckdb"
    with duckdb.connect(str(path)) as held, ThreadPoolExecutor() as pool:
        both = pool.map(
            lambda dag: lab.backfill(dag, "2022-05", "2022-07", {"min_rows": 1}), ["taxi_monthly", "green_monthly"]
        )
        tries = {task.tries for outcome in both for run in outcome.runs[1:] for task in run.tasks}
        assert held.execute("SELECT count(DISTINCT month) FROM monthly_borough").fetchall() == [(1,)]
    assert tries == {1}
    with duckdb.connect(str(path)) as db:
        rows = db.execute(SUMMARY).fetchall()
    assert rows == [tuple(row.values()) for row in lab.sql(SUMMARY)]
    assert len({row[:2] for row in rows}) == 6


def test_the_marts_wait_for_both_fleets_then_build_and_test_the_models(lab, blank):
    lab.seed(month="2022-08", rows=5000)
    assert lab.trigger("taxi_daily", "2022-08-09")
    with ThreadPoolExecutor() as pool:
        marts = pool.submit(lab.trigger, "taxi_marts", "2022-08-09")
        eventually(lambda: lab.metadata.rows("SELECT 1 FROM task_instance WHERE state = 'up_for_reschedule'"))
        assert lab.trigger("green_daily", "2022-08-09")
        assert marts.result()
    audited = lab.sql("SELECT fleet, rows_loaded AS trips FROM load_audit ORDER BY 1")
    assert lab.sql("SELECT fleet, trips FROM marts.daily_totals ORDER BY 1") == audited
    assert lab.sql("SELECT DISTINCT zone FROM marts.busiest_zones WHERE fleet = 'green' AND place = 1") == [
        {"zone": 74}
    ]
    assert "PASS=3" in "".join(path.read_text() for path in lab.project.logs.glob("dag_id=taxi_marts/*/*dbt_test/*"))
    for path in lab.project.logs.rglob("*.log"):
        assert lab.cluster.settings.warehouse_password not in path.read_text()


def test_the_marts_fail_at_once_when_a_daily_run_failed(lab, blank):
    lab.seed(month="2022-09", rows=1)
    assert not lab.trigger("taxi_daily", "2022-09-09")
    assert not lab.trigger("green_daily", "2022-09-09")
    outcome = lab.trigger("taxi_marts", "2022-09-09")
    sensor = outcome.task("upstream.green_daily_run")
    assert (sensor.state, sensor.tries) == ("failed", 1)
    assert outcome.task("dbt_run").state == "upstream_failed"
