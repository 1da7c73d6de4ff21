"""Runs a DAG, or one task, in a single process on a throwaway copy of Airflow's metadata."""

import json
import secrets
import subprocess

from airflow_lab import cluster
from airflow_lab.docker import engine
from airflow_lab.lab import Lab
from airflow_lab.runs import ticks
from airflow_lab.runs.launch import Conf

# The copy has the variables, the connections and earlier runs' XComs.
COPY = 'set -o pipefail; createdb -O airflow "$0" && pg_dump --exclude-table-data=log airflow | psql -q "$0"'
ABANDONED = """
    SELECT datname FROM pg_database
    WHERE datname LIKE 'debug\\_%' AND shobj_description(oid, 'pg_database')::timestamptz < now() - interval '1 day'
"""


def run(lab: Lab, dag_id: str, date: str | None, task: str | None, conf: Conf, *, terminal: bool) -> int:
    """The exit code: 1 when a task failed."""
    dag = lab.dag(dag_id)
    if task:
        lab.require_task(dag_id, task)
    tick = ticks.on(lab, dag, date)[0] if date else None
    request = {
        "dag": dag_id,
        "file": dag.relative_fileloc,
        "task": task,
        "conf": conf,
        "date": tick and tick.logical_date.isoformat(),
        "interval_end": tick and tick.interval_end and tick.interval_end.isoformat(),
        "database": (database := f"debug_{secrets.token_hex(4)}"),
    }
    admin = lab.superuser("postgres")
    worker = next(one.id for one in cluster.select(lab, "worker") if one.running)
    try:
        engine.docker("exec", cluster.select(lab, "postgres")[0].id, "bash", "-c", COPY, database, timeout=600)
        admin.rows(f"COMMENT ON DATABASE {database} IS %s", [str(admin.rows("SELECT now()")[0]["now"])])
        command = ["python", "-m", "lab_runtime.debug", json.dumps(request)]
        return subprocess.run(["docker", "exec", "-it" if terminal else "-i", worker, *command]).returncode
    finally:
        # Without a terminal, Ctrl-C does not reach the process in the container.
        engine.run("exec", worker, "sh", "-c", 'kill -9 "$(cat "/tmp/$0.pid")"; rm "/tmp/$0.pid"', database)
        for name in (database, *(row["datname"] for row in admin.rows(ABANDONED))):
            admin.rows(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
