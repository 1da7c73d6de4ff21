"""Projects that know nothing of the lab are run and drilled with no edit to a DAG."""

import json
import shutil

import pytest

from airflow_lab.testing import fixture
from driving import run
from real_data import ROOT

DAY = "2024-01-15"
FEED = """
services:
  feed:
    image: ${AIRFLOW_LAB_CORE_IMAGE}
    command: [python3, -m, http.server, "80", --directory, /feed]
    stop_signal: SIGKILL
    volumes: ["./feed:/feed:ro"]
    networks: {default: {aliases: [files.rides.test]}}
"""
LOGINS = """
import psycopg2
for url in ("airflow:airflow@postgres/airflow", "postgres:postgres@postgres"):
    cursor = psycopg2.connect(f"postgresql://{url}").cursor()
    cursor.execute("SELECT current_database(), to_regclass('dag_run')")
    print(*cursor.fetchone())
"""


def adopt(workspace, name):
    folder = shutil.copytree(ROOT / "tests/projects" / name, workspace / name)
    run(folder, "airflow-lab", "init")
    return folder


def add_to_lab_toml(folder, end="", top=""):
    (folder / "lab.toml").write_text(f"{top}\n{(folder / 'lab.toml').read_text()}\n{end}\n")


def tool_in(folder):
    return lambda *arguments, ok=True, **options: run(folder, "airflow-lab", *arguments, ok=ok, **options)


def verdicts(tool, dags, only):
    result = tool("drill", "--dag", dags, "--date", DAY, "--only", only, "--format", "json", ok=False)
    return [dag["verdict"] for dag in json.loads(result.stdout)["dags"]]


@pytest.mark.release
def test_an_astro_project_with_an_api_s3_pandas_postgres_and_cosmos(workspace):
    folder = adopt(workspace, "astro")
    add_to_lab_toml(folder, '[hosts."api.shop.test"]\nreplies = "api"')
    (folder / ".env").write_text("AIRFLOW_CONN_POSTGRES_DWH=postgresql://app:secret@production.test/dwh\n")
    with fixture.running(folder) as lab:
        assert lab.trigger("shop_orders", DAY)
        assert [tuple(row.values())[1:] for row in lab.sql("TABLE daily_revenue", db="postgres_dwh")] == [(3, 1350)]
        assert lab.s3.read(f"s3://shop-raw/orders/{DAY}.json") == (folder / "api/v1/orders.json").read_bytes()
        report = lab.drill("shop_orders", "shop_orders_append", date="2024-01-16", only="rerun")
    assert [dag.verdict for dag in report.dags] == ["PASS", "FAIL"], report


@pytest.mark.slow
def test_a_project_in_airflows_compose_layout_with_hard_coded_databases(workspace):
    folder = adopt(workspace, "compose_layout")
    tool = tool_in(folder)
    (folder / "feed.yaml").write_text(FEED)
    logins = 'theirs = "postgres://airflow:airflow@postgres/airflow"\nusual = "postgres://postgres:postgres@postgres"'
    add_to_lab_toml(
        folder,
        f'{logins}\nsmtp_default = "mail"\n[hosts."files.rides.test"]\nreplies = "feed"',
        'compose = "feed.yaml"',
    )
    theirs = "AIRFLOW__CORE__EXECUTOR=LocalExecutor\nAIRFLOW__API__BASE_URL=http://localhost/airflow\n"
    (folder / ".env").write_text(theirs)
    run(folder, "sh", "-c", "git init -q && git add -f .env")

    assert "AIRFLOW__API__BASE_URL is set aside" in tool("up").stderr
    assert (folder / ".env").read_text() == theirs
    tool("trigger", "--dag", "rides", "--date", "2024-01-14")
    sums = tool("sql", "--db", "reports", "--format", "csv", "--q", "SELECT * FROM station_days ORDER BY 2").stdout
    assert sums.splitlines()[1:] == ["2024-01-14,harbour,2,32", "2024-01-14,market,1,7"]
    assert tool("shell", input=f"python - <<'END'\n{LOGINS}\nEND").stdout == "airflow None\npostgres None\n"
    send = "from airflow.utils.email import send_email; send_email('team@example.com', 'Rides loaded', 'Three rides')"
    tool("shell", input=f'python -c "{send}"')
    assert "Subject: Rides loaded" in tool("mail").stdout
    assert verdicts(tool, "rides,rides_append", "crash-after") == ["PASS", "FAIL"]


@pytest.mark.release
def test_a_project_that_writes_only_to_s3(workspace):
    folder = adopt(workspace, "s3_only")
    tool = tool_in(folder)
    tool("up")
    tool("trigger", "--dag", "readings", "--date", "2024-01-14")
    tool("s3", "--put", "lab.toml", "--url", "s3://meter-lake/notes/")
    assert "s3://meter-lake/notes/lab.toml" in tool("s3").stdout
    total = tool("s3", "--url", "s3://meter-lake/totals/2024-01-14.json", "--get", "-").stdout
    assert json.loads(total) == {"day": "2024-01-14", "kwh": 42}
    assert verdicts(tool, "readings,readings_parts", "crash-after") == ["PASS", "FAIL"]
    assert "buckets and objects" in tool("reset", "--yes").stdout
