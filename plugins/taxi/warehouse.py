"""Replaces a period in the warehouse, whole."""

from dataclasses import asdict
from typing import Any

from psycopg2.extensions import connection
from psycopg2.extras import execute_values

from taxi import trips
from taxi.lake import Extract
from taxi.queries import sql

Rows = list[tuple[Any, ...]]


def replace(db: connection, extract: Extract, counts: trips.Counts, rows: Rows) -> None:
    """One transaction: a reader sees the old period or the new one, and two loaders take turns."""
    fleet, period = extract.fleet, extract.period
    values = {
        "fleet": fleet.name,
        "grain": period.grain,
        "period": period.start,
        "origin": trips.origin(extract.raw),
        "source_url": extract.url,
        "raw_file": extract.raw.relative_to(extract.lake.root).as_posix(),
        **asdict(counts),
    }
    with db, db.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"{fleet.name} {period}"])
        cursor.execute(sql(f"delete_{period.grain}"), values)
        keyed = [(fleet.name, period.start, *row) for row in rows]
        execute_values(cursor, sql(f"insert_{period.grain}"), keyed, page_size=1000)
        cursor.execute(sql("record_audit"), values)
