"""Counts each loaded period again from its raw file. It shares no code and no SQL with the pipeline."""

import filecmp
import glob
import os
from collections import defaultdict
from datetime import date
from pathlib import Path

import duckdb
from psycopg2.extras import execute_values

from airflow_lab.cluster.database import Cursor, Row, fetch
from airflow_lab.cluster.services import Cluster
from airflow_lab.taxi.facts import OWN_SOURCE, published_folder, source_url

TABLE = """
    CREATE TEMP TABLE lab_recount (
        fleet text, grain text, period date, trips bigint, cents numeric, problem text, stale text
    )
"""
BY_DAY = """
    SELECT try_cast(pickup AS DATE), count(*), sum(round(fare * 100)::HUGEINT)
    FROM (
        SELECT COLUMNS('(?i)^[tl]pep_pickup_datetime$') AS pickup, try_cast(fare_amount AS DOUBLE) AS fare
        FROM read_parquet(?, hive_partitioning = false)
    )
    WHERE fare >= 0 AND fare < 1e15
    GROUP BY ALL
"""


def count_by_day(raw: Path) -> dict[date, tuple[int, int]]:
    with duckdb.connect() as db:
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        rows = db.execute(BY_DAY, [glob.escape(str(raw))]).fetchall()
    return {day: (trips, cents) for day, trips, cents in rows if day}


def staleness(cluster: Cluster, raw: Path, url: str) -> str | None:
    source = source_url(cluster.settings).rstrip("/")
    if not url.startswith(f"{source}/"):
        return f"loaded from {url}, and the source is now {source}"
    if not raw.exists():
        return None
    if source == OWN_SOURCE:
        published = published_folder(cluster.project) / url.removeprefix(f"{source}/")
        replaced = published.exists() and not filecmp.cmp(raw, published, shallow=False)
    else:
        replaced = raw != max(raw.parent.glob("*.parquet"), key=os.path.getmtime)
    return "the source has published another file since" if replaced else None


def lend(cluster: Cluster, cursor: Cursor) -> None:
    periods: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in fetch(cursor, "SELECT fleet, grain, period, raw_file, source_url FROM load_audit"):
        periods[row["raw_file"], row["source_url"]].append(row)
    rows = []
    for (name, url), loaded in periods.items():
        raw = cluster.project.data / name
        try:
            days, problem = count_by_day(raw), None
        except duckdb.Error:
            days, problem = {}, f"data/{name} is missing or unreadable"
        stale = staleness(cluster, raw, url)
        for audit in loaded:
            parts = [
                counts
                for day, counts in days.items()
                if (day if audit["grain"] == "day" else day.replace(day=1)) == audit["period"]
            ]
            totals = (None, None) if problem else (sum(part[0] for part in parts), sum(part[1] for part in parts))
            rows.append((audit["fleet"], audit["grain"], audit["period"], *totals, problem, stale))
    cursor.execute(TABLE)
    execute_values(cursor, "INSERT INTO lab_recount VALUES %s", rows)
