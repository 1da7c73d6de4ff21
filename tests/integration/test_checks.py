import json

import pytest

from driving import run

DAY = "fleet = 'green' AND day = '2022-02-10' AND zone = 74"
DAMAGE = {
    "no_duplicate_keys": f"""ALTER TABLE daily_zone DROP CONSTRAINT daily_zone_pkey;
                             INSERT INTO daily_zone SELECT * FROM daily_zone WHERE {DAY}""",
    "audit_balances": "UPDATE load_audit SET rows_read = rows_read + 1 WHERE period = '2022-02-10'",
    "audit_matches_tables": f"UPDATE daily_zone SET trips = trips + 1 WHERE {DAY}",
    "successful_runs_have_data": """DELETE FROM daily_zone WHERE day = '2022-02-10';
                                    DELETE FROM load_audit WHERE period = '2022-02-10'""",
    "recount": f"UPDATE daily_zone SET fares = fares + 0.01 WHERE {DAY}",
    "daily_matches_monthly": "UPDATE monthly_borough SET fares = fares + 0.01 WHERE borough = 'Queens'",
    "no_stale_periods": "UPDATE load_audit SET source_url = 'http://elsewhere/x' WHERE period = '2022-02-10'",
}
TABLES = ("daily_zone", "monthly_borough", "load_audit")


def test_an_empty_lab_has_nothing_to_check_which_is_no_pass(lab, blank):
    result = run(lab.project.root, "airflow-lab", "check", ok=False)
    assert result.returncode == 2
    assert "nothing to check" in result.stdout.splitlines()[-1]


def test_each_shipped_check_fails_on_its_damage_and_shows_the_rows(lab, make, blank):
    """no_import_errors is damaged in test_running_dags.py."""
    lab.seed("green", "2022-02", rows=30_000)
    assert lab.backfill("green_daily", "2022-02")
    assert lab.trigger("green_monthly", "2022-02")
    assert {check.name: check.verdict for check in lab.check().checks} == dict.fromkeys(
        [*DAMAGE, "no_import_errors"], "pass"
    )

    for name, damage in DAMAGE.items():
        lab.sql("; ".join(f"CREATE TABLE saved_{table} AS TABLE {table}" for table in TABLES) + f"; {damage}")
        try:
            result = run(lab.project.root, "airflow-lab", "check", "--name", name, ok=False)
        finally:
            for table in TABLES:
                lab.sql(f"TRUNCATE {table}; INSERT INTO {table} TABLE saved_{table}; DROP TABLE saved_{table}")
            if "DROP CONSTRAINT" in damage:
                lab.sql("ALTER TABLE daily_zone ADD PRIMARY KEY (fleet, day, zone)")
        assert result.returncode == 1, name
        assert "1 row(s) break it" in result.stdout, name
        assert ("2022-02-01" if name == "daily_matches_monthly" else "2022-02-10") in result.stdout

    (raw,) = {row["raw_file"] for row in lab.sql("SELECT raw_file FROM load_audit")}
    (lab.data / raw).unlink()
    assert "missing or unreadable" in make("check", ok=False, NAME="recount").stdout


@pytest.mark.parametrize(
    ("query", "verdict"),
    [
        ("SELECT 1 WHERE 'a%' LIKE 'b%'", "pass"),
        ("\ufeff-- database: airflow\r\nSELECT pool FROM slot_pool;\r\n", "fail"),
        ("SELECT * FROM nothing", "error"),
        ("SELECT 1; SELECT 1 WHERE false;", "error"),
        ("-- covers: SELECT 1 WHERE false\nSELECT 1 WHERE false; -- fine", "nothing to check"),
        ("DELETE FROM lab.migrations RETURNING name", "error"),
    ],
)
def test_a_users_own_check_is_one_sql_file_that_cannot_write(lab, make, dag_file, query, verdict):
    dag_file("plugins/checks/mine.sql", query)
    assert json.loads(make("check", ok=verdict == "pass", NAME="mine", FORMAT="json").stdout)["verdict"] == verdict
    assert lab.sql("SELECT 1 FROM lab.migrations")
