"""Loads libraries in each Celery worker before it forks, so that no task has to.

Nothing that a DAG imports from dags/ or plugins/ is preloaded: it would go stale when it is edited.
"""

import importlib

import duckdb
from airflow.sdk.api.client import Client
from airflow.sdk.listener import get_listener_manager

from lab_runtime.paths import IN_SANDBOX

LIBRARIES = (
    "airflow.sdk.execution_time.task_runner",
    "airflow.sdk.execution_time.supervisor",
    "airflow.dag_processing.dagbag",
    "airflow.providers.standard.decorators.python",
    "airflow.sdk.definitions.asset.metadata",
    "airflow.sdk.definitions.connection",
    "airflow.sdk.definitions.decorators",
    "airflow.sdk.definitions.retry_policy",
    "airflow.sdk.definitions.timetables.interval",
    "airflow.sdk.definitions.timetables.trigger",
    "airflow.sdk.execution_time.cache",
    "cffi.cparser",
    "filelock",
    "httpx",
    "psycopg2.extras",
    "psycopg2.sql",
)

for library in (*LIBRARIES, *(["lab_runtime.writes.task"] if IN_SANDBOX else [])):
    importlib.import_module(library)
# Otherwise every task searches plugins/ again. The lab restarts the workers when a plugin changes.
get_listener_manager()
# The first client loads the certificates, for all later ones. Otherwise every new slot would.
Client(base_url="http://api-server", token="").close()
# DuckDB sets much up on first use. With one thread it starts none, which keeps forking safe.
with duckdb.connect(config={"threads": 1}) as db:
    db.execute("SELECT sum(number) FROM range(10) AS numbers (number) WHERE number > ?", [1]).fetchall()
