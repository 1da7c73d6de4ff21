"""Runs a DAG, or one task, in a single process on a throwaway copy of Airflow's metadata."""

import json
import secrets
import subprocess
from contextlib import nullcontext

from airflow_lab.airflow import advice, attaching
from airflow_lab.airflow.parsing import Dag
from airflow_lab.airflow.runs import Conf
from airflow_lab.airflow.schedules import Tick
from airflow_lab.cluster import engine
from airflow_lab.cluster.services import Cluster

# The copy has the variables, the connections and earlier runs' XComs.
COPY = 'set -o pipefail; createdb -O airflow "$0" && pg_dump --exclude-table-data=log airflow | psql -q "$0"'
# Each copy's comment is the time at which it was made.
ABANDONED = """
    SELECT datname FROM pg_database
    WHERE datname LIKE 'debug\\_%' AND shobj_description(oid, 'pg_database')::timestamptz < now() - interval '1 day'
"""
# Without a terminal, Ctrl-C does not reach the process in the container. This also prints the tasks' errors.
CLEAN_UP = 'kill -9 "$(cat "/tmp/$0.pid")"; cat "/tmp/$0.errors"; rm -f "/tmp/$0".*'


def run(
    cluster: Cluster,
    dag: Dag,
    tick: Tick | None,
    task: str | None,
    conf: Conf,
    *,
    terminal: bool,
    listen: int | None = None,
) -> int:
    """Returns the exit code: 1 when a task failed. With `listen`, it first waits for a debugger on that port."""
    request = {
        "dag": dag.dag_id,
        "file": dag.file,
        "task": task,
        "conf": conf,
        "wait_for_editor": bool(listen),
        "date": tick and tick.logical_date.isoformat(),
        "interval_end": tick and tick.interval_end and tick.interval_end.isoformat(),
        "database": (database := f"debug_{secrets.token_hex(4)}"),
    }
    admin, worker = cluster.superuser("postgres"), cluster.running("worker").id
    relay = ["docker", "exec", "-i", worker, "python", "-m", "lab_runtime.debug_relay", database]
    try:
        with attaching.forwarding(listen, relay) if listen else nullcontext():
            engine.docker("exec", cluster.running("postgres").id, "bash", "-c", COPY, database, timeout=600)
            admin.rows(f"COMMENT ON DATABASE {database} IS %s", [str(admin.rows("SELECT now()")[0]["now"])])
            if listen:
                cluster.reporter.say(attaching.invitation(cluster.project, listen))
            command = ["python", "-m", "lab_runtime.debug", json.dumps(request)]
            return subprocess.run(["docker", "exec", "-it" if terminal else "-i", worker, *command]).returncode
    finally:
        errors = engine.run("exec", worker, "sh", "-c", CLEAN_UP, database).stdout
        if fix := advice.for_error(cluster.project, errors):
            cluster.reporter.say(fix)
        for name in (database, *(row["datname"] for row in admin.rows(ABANDONED))):
            admin.rows(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
