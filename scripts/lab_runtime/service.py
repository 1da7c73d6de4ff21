"""Starts one Airflow service: `python -m lab_runtime.service scheduler`."""

import http.client
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psycopg2

from lab_runtime import callers, garbage, metadata
from lab_runtime.pruning import prune_for_ever

IMAGE_REVISION = Path("/opt/lab/empty-cluster/revision")


def stored_revision() -> str:
    """The metadata schema's revision, once Postgres answers."""
    while True:
        try:
            with closing(psycopg2.connect(metadata.address(), connect_timeout=3)) as db, db.cursor() as cursor:
                cursor.execute(metadata.SCHEMA_REVISION)
                return "".join(revision for (revision,) in cursor)
        except psycopg2.OperationalError:
            time.sleep(0.2)


def wait_for_schema(*, migrate: bool) -> None:
    """Return when the schema is the image's. After an upgrade, one service migrates it."""
    while stored_revision() != IMAGE_REVISION.read_text().strip():
        if migrate:
            subprocess.run(["airflow", "db", "migrate"], check=True)
            return
        time.sleep(0.5)


def warm_up_api() -> None:
    """The first request of the first task would otherwise wait seconds for the task API to build its routes."""
    while True:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", 8080)) as api:
                api.request("GET", "/execution/health")
                api.getresponse().read()
            return garbage.once_started()
        except OSError:
            time.sleep(0.1)


def main() -> None:
    service = os.environ["LAB_SERVICE"] = sys.argv[1]
    garbage.while_starting()
    callers.start()
    if service == "api-server":
        passwords = {"admin": os.environ.pop("LAB_PASSWORD")}
        Path("/tmp/passwords.json").write_text(json.dumps(passwords))
        # Threads and forks do not mix, and the API server is the one service that never forks.
        for chore in (warm_up_api, prune_for_ever):
            threading.Thread(target=chore, daemon=True).start()

    if service == "celery":
        sys.argv += ["--queues", os.environ["LAB_QUEUES"]]

    from airflow.__main__ import main as airflow

    wait_for_schema(migrate=service == "scheduler")
    airflow()


if __name__ == "__main__":
    main()
