import json
import os
from dataclasses import replace

import httpx
import pytest

from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from driving import eventually, returned, run, start, tasks_at_once


def services(make, ok=True):
    return {item["service"]: item["state"] for item in json.loads(make("status", ok, FORMAT="json").stdout)["services"]}


def inspect(lab):
    return json.loads(engine.docker("inspect", *(container.id for container in lab.cluster.containers())))


def test_up_on_a_running_lab_prints_the_login_and_disturbs_nothing(lab, make):
    before = lab.cluster.containers()
    said = make("up").stdout
    assert lab.cluster.url in said
    assert lab.cluster.settings.password in said
    assert lab.cluster.containers() == before
    names = [
        "api-server",
        "dag-processor",
        "gateway",
        "postgres",
        "redis",
        "scheduler",
        "source",
        "triggerer",
        "worker-1",
    ]
    assert services(make) == dict.fromkeys(names, "up")


def test_nothing_listens_beyond_loopback_runs_as_root_or_can_change_plugins_or_the_labs_code(lab):
    details = inspect(lab)
    bindings = [one for item in details for ports in item["NetworkSettings"]["Ports"].values() for one in ports or ()]
    assert [binding["HostIp"] for binding in bindings] == ["127.0.0.1"] * 3
    for container in lab.cluster.containers():
        assert "0" not in [line.split()[1] for line in engine.docker("top", container.id, "-o", "pid,uid").splitlines()]
    mounts = [
        mount for item in details for mount in item["Mounts"] if mount["Destination"].endswith(("cluster", "plugins"))
    ]
    assert [mount["RW"] for mount in mounts] == [False] * 10


@pytest.mark.parametrize("path", ["/api/v2/dags", "/lab/", "/lab/schedule/dag?dag=taxi_daily"])
def test_the_api_and_the_lab_page_refuse_a_caller_without_the_password(lab, path):
    with httpx.Client(base_url=f"http://127.0.0.1:{lab.cluster.settings.port}", trust_env=False) as client:
        assert client.get(path).status_code == 401
        assert client.post("/auth/token", json={"username": "admin", "password": "admin"}).status_code == 401


def test_postgres_needs_the_password(lab):
    for database in (lab.cluster.warehouse, lab.cluster.airflow_database, lab.cluster.superuser("postgres")):
        with pytest.raises(LabError, match="refused the password"):
            replace(database, password="wrong").rows("SELECT 1")


def test_the_warehouse_role_is_kept_out_of_the_metadata(lab):
    postgres = lab.cluster.running("postgres").id
    assert "permission denied" in engine.run("exec", postgres, "psql", "-U", "warehouse", "airflow").stderr


def test_postgres_keeps_what_it_has_committed(lab):
    assert lab.sql("SELECT current_setting('fsync') AS a, current_setting('synchronous_commit') AS b") == [
        {"a": "on", "b": "on"}
    ]


def test_generated_secrets_stay_out_of_logs_and_images(lab):
    assert lab.trigger("echo")
    images = {item["Image"] for item in inspect(lab)}
    texts = [container.log(100_000) for container in lab.cluster.containers()]
    texts += [path.read_text() for path in lab.project.logs.rglob("*.log")]
    texts += [engine.docker("inspect", *images), *(engine.docker("history", "--no-trunc", image) for image in images)]
    text = "".join(texts)
    assert lab.cluster.redact(text) == text
    assert lab.cluster.settings.password not in text
    assert lab.cluster.settings.warehouse_password not in text


def test_status_names_a_killed_service_and_heal_brings_it_back(lab, make):
    make("kill", SERVICE="worker")
    assert services(make, ok=False)["worker-1"] == "killed"
    assert "Down: worker" in make("trigger", ok=False, DAG="echo").stderr
    make("heal")
    assert lab.trigger("echo")


def test_a_mistyped_service_is_refused_with_the_nearest(make):
    assert "Nearest: scheduler" in make("kill", ok=False, SERVICE="schedular").stderr


def test_a_waiting_command_names_the_service_that_died_and_the_run_goes_on_later(lab, make):
    with lab.fail("shapes", "choose", how="hang") as fault:
        waiting = start(lab.project.root, "trigger", "--dag", "shapes")
        eventually(lambda: fault.fired)
        lab.kill("scheduler")
        assert "scheduler is down (killed)" in waiting.communicate(timeout=60)[0]
        assert waiting.returncode == 2
    make("heal")
    eventually(lambda: not lab.metadata.rows("SELECT 1 FROM dag_run WHERE dag_id = 'shapes' AND state <> 'success'"))


def test_a_worker_has_eight_slots_for_work_and_keeps_one_when_idle(lab):
    worker = lab.cluster.select("worker")[0].id

    def slots():
        # A header, the init process, the worker itself, and the process that answers the gateway.
        return len(engine.docker("top", worker).splitlines()) - 4

    for _ in range(2):
        eventually(lambda: slots() == 1)
        assert tasks_at_once(lab) == 8


def test_three_workers_all_take_tasks_and_env_reaches_them_as_written(lab, make):
    value = """pa$$ ${HOME} "é" 'x' #y"""
    lab.cluster.configure({"MY_SETTING": value})
    try:
        make("up", WORKERS=3)
        assert [state for name, state in services(make).items() if name.startswith("worker")] == ["up"] * 3
        assert len(set(returned(lab, "spread", lab.trigger("spread").runs[0].run_id))) == 3
        assert returned(lab, "echo", lab.trigger("echo").runs[0].run_id)[0]["mine"] == value
    finally:
        lab.up(workers=1)
    assert sum(container.service == "worker" for container in lab.cluster.containers()) == 1


def test_sql_commits_and_its_values_stay_text(lab, make):
    make("sql", Q="CREATE TABLE IF NOT EXISTS notes AS SELECT '100% $(x); \"y\"' AS note, 1.50 AS n")
    assert make("sql", Q="SELECT * FROM notes", FORMAT="csv").stdout == 'note,n\n"100% $(x); ""y""",1.50\n'
    assert json.loads(make("sql", Q="SELECT * FROM notes", FORMAT="json").stdout) == [
        {"note": '100% $(x); "y"', "n": 1.5}
    ]


def test_sql_reaches_the_metadata_and_shows_an_error_as_it_is(make):
    assert "default_pool" in make("sql", Q="SELECT pool FROM slot_pool", DB="airflow").stdout
    assert 'relation "nothing" does not exist' in make("sql", ok=False, Q="SELECT * FROM nothing").stderr


def test_sql_without_a_statement_is_psql(lab):
    assert "1.50" in run(lab.project.root, "make", "sql", input="SELECT 3 * 0.50;").stdout


def test_what_the_shell_writes_belongs_to_the_user(lab):
    run(lab.project.root, "make", "shell", input="touch $LAB_DATA_DIR/from-the-shell")
    assert (lab.data / "from-the-shell").stat().st_uid == (os.getuid() or 50000)


def test_airflows_own_cli_runs(make):
    assert "warehouse" in make("airflow", ARGS="pools list").stdout


def test_logs_shows_a_service_or_a_task(lab, make):
    assert "ready to accept connections" in make("logs", SERVICE="postgres").stdout
    assert lab.trigger("echo", "2024-05-05")
    assert "Returned value was" in make("logs", DAG="echo", TASK="report", DATE="2024-05-05").stdout
