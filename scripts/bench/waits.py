"""The rest of what users wait for, timed on the lab alone and through its command line."""

import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from statistics import median

import duckdb

from airflow_lab.errors import LabError
from airflow_lab.lab import Lab
from bench.measures import memory, timed
from bench.sides import HERE, OurLab, wait_for

Figure = tuple[str, float, str]
SENSORS = 500
BOOKINGS = """
    COPY (
        SELECT 'B-' || i AS booking_id, TIMESTAMP '2024-01-01' + to_seconds(i) AS booked_at,
            i % 265 + 1 AS pickup_zone, (i % 9000 / 100)::DECIMAL(6, 2) AS fare
        FROM range(25000000) AS numbers (i)
    ) TO ? (FORMAT csv)
"""
ONE_OF_MANY = "from airflow.sdk import DAG, task\nwith DAG('many_{}'):\n    task(task_id='t')(lambda: None)()\n"


def command(lab: Lab, line: str, times: int = 1) -> float:
    def run() -> None:
        arguments = [sys.executable, "-m", "airflow_lab", *line.split()]
        result = subprocess.run(arguments, cwd=lab.project.root, capture_output=True, text=True)
        if result.returncode:
            raise LabError(f"{line} failed: {result.stdout}{result.stderr}")

    return median(timed(run) for _ in range(times))


def everyday(side: OurLab) -> Iterator[Figure]:
    lab = side.lab
    yield "--help", command(lab, "--help", 5), "s"
    yield "up, when already up", command(lab, "up", 3), "s"
    yield "status", command(lab, "status", 3), "s"
    yield "seed, 3 million rows", command(lab, "seed --fleet yellow --month 2023-01"), "s"
    yield "backfill of January, one worker", command(lab, "backfill"), "s"
    yield "check, after it", command(lab, "check", 3), "s"
    yield "monthly run, 3 million rows", command(lab, "trigger --dag taxi_monthly --month 2024-01"), "s"
    yield "Lab page", median(timed(partial(lab.api.request, "GET", "/lab/")) for _ in range(3)), "s"
    yield "debug, one day", command(lab, "debug --dag taxi_daily --date 2024-01-15"), "s"
    yield "drill of taxi_daily", command(lab, "drill --dag taxi_daily"), "s"


def large(side: OurLab) -> Iterator[Figure]:
    lab = side.lab
    yield "seed, 30 million rows", command(lab, "seed --fleet yellow --month 2015-01 --rows 30000000"), "s"
    yield "monthly run, 30 million rows", command(lab, "trigger --dag taxi_monthly --month 2015-01"), "s"
    inbox = lab.data / "inbox" / "partner_bookings"
    inbox.mkdir(parents=True)
    duckdb.connect().execute(BOOKINGS, [str(inbox / "large.csv")])
    size = (inbox / "large.csv").stat().st_size / 1e9
    # The file is ten seconds old by the end of this, and so is taken at once.
    command(lab, "seed --fleet yellow --from 2023-02 --to 2023-12")
    yield f"inbox file of {size:.1f} GB", command(lab, "trigger --dag partner_bookings"), "s"
    yield "backfill of a year, 35 million rows", command(lab, "backfill --from 2023-01-01 --to 2023-12-31"), "s"


def sensors(side: OurLab) -> Iterator[Figure]:
    lab, before = side.lab, memory(side)
    shutil.copy(HERE / "dags" / "bench_sensors.py", lab.project.dags)
    run_id = lab.runs.create(lab.refresh("many_sensors").dag_id, None, {}, drain=True)
    deferred = "SELECT 1 FROM task_instance WHERE state = 'deferred'"
    all_waiting = partial(wait_for, "the sensors", lambda: len(lab.metadata.rows(deferred)) == SENSORS, 0.5)
    yield f"{SENSORS} sensors start waiting", timed(all_waiting), "s"
    yield "three-task run while they wait", command(lab, "trigger --dag three_tasks", 3), "s"
    yield "more memory while they wait", memory(side) - before, "MiB"
    (lab.data / "gate" / "open").touch()
    if not lab.wait("many_sensors", [run_id]):
        raise LabError("The sensors failed.")


def growing(side: OurLab) -> Iterator[Figure]:
    lab = side.lab
    (lab.project.dags / "many").mkdir()
    for number in range(200):
        (lab.project.dags / "many" / f"{number}.py").write_text(ONE_OF_MANY.format(number))
    yield "200 new DAG files, all parsed", command(lab, "up"), "s"
    (lab.project.dags / "many" / "7.py").write_text(ONE_OF_MANY.format(7) + "# edited\n")
    yield "trigger after editing one of them", command(lab, "trigger --dag many_7"), "s"
    shutil.rmtree(lab.project.dags / "many")
    lab.up(workers=3)
    yield "backfill of January, three workers", command(lab, "backfill"), "s"
    lab.up(workers=1)
    # A line of its own each time, so that no earlier build is reused.
    (lab.project.root / "compose/requirements.txt").write_text(f"cowsay<{secrets.randbelow(10**9) + 7}\n")
    yield "up, after adding a package", command(lab, "up"), "s"


GROUPS = {"everyday": everyday, "sensors": sensors, "large": large, "growing": growing}
