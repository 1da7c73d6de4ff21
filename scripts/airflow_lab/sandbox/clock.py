"""Moves a sandbox's clock ahead for tasks and databases, with libfaketime. Airflow's own clock stays."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.project.folder import Project
from airflow_lab.project.mounts import Mount

LIBFAKETIME = {
    # The loader itself fills in $LIB, for the machine's architecture.
    "LD_PRELOAD": "/usr/$$LIB/faketime/libfaketimeMT.so.1",
    # Timeouts and files' times stay real.
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    "NO_FAKE_STAT": "1",
    "FAKETIME_DISABLE_SHM": "1",
}
# Each task sets FAKETIME for itself (lab_runtime/clock.py).
WORKER = LIBFAKETIME | {"FAKETIME": "+0", "FAKETIME_NO_CACHE": "1"}
POSTGRES = LIBFAKETIME | {"FAKETIME_TIMESTAMP_FILE": "/opt/lab/clock/offset", "FAKETIME_CACHE_DURATION": "0"}
# libfaketime reads its file again once a second.
NOTICED_WITHIN_SECONDS = 1.05
# compose/postgres/start.sh makes Airflow's database use this function in place of the built-in one.
AIRFLOWS_NOW = """
    CREATE OR REPLACE FUNCTION public.now() RETURNS timestamptz STABLE LANGUAGE sql RETURN pg_catalog.now()
        - CASE WHEN pg_catalog.now() > to_timestamp(%(midway)s) THEN %(seconds)s * interval '1 second' ELSE '0' END
"""


def set_days(project: Project, days: int) -> None:
    write_whole(project.shared / "clock", str(days), 0o644)
    write_whole(project.state / "clock" / "offset", f"+{days}d", 0o644)


def add_to_seal(project: Project, services: dict[str, Any]) -> None:
    """Only a drill's sandbox gets this, since it makes reading the clock slower."""
    (folder := project.state / "clock").mkdir(exist_ok=True)
    folder.chmod(0o755)
    set_days(project, 0)
    services["worker"]["environment"] |= WORKER
    for name in {"postgres", "databases"} & services.keys():
        services[name]["environment"] |= POSTGRES
        services[name]["volumes"].append(Mount(folder, "/opt/lab/clock", read_only=True).as_compose())


@contextmanager
def ahead(cluster: Cluster, shift: timedelta) -> Iterator[None]:
    def move(days: int) -> None:
        set_days(cluster.project, days)
        time.sleep(NOTICED_WITHIN_SECONDS)

    seconds = shift.total_seconds()
    cluster.superuser("airflow").rows(AIRFLOWS_NOW, {"midway": time.time() + seconds / 2, "seconds": seconds})
    try:
        move(shift.days)
        # Otherwise the trial would pass without having tried anything.
        (row,) = cluster.warehouse.rows("SELECT extract(epoch FROM now())::float AS now")
        if row["now"] < time.time() + seconds / 2:
            raise LabError("The sandbox's Postgres did not follow the later clock.")
        yield
    finally:
        move(0)
