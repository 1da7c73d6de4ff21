"""Replaces a period in the warehouse, whole."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from psycopg2.extensions import connection
from psycopg2.extras import execute_values

from taxi.fleets import Fleet
from taxi.periods import Period
from taxi.queries import sql
from taxi.trips import Counts


@dataclass(frozen=True)
class Audit:
    origin: str
    source_url: str
    raw_file: Path
    counts: Counts


def replace(db: connection, fleet: Fleet, period: Period, rows: Sequence[tuple[Any, ...]], audit: Audit) -> None:
    """One transaction: a reader sees the old period or the new one, and two loaders take turns."""
    values = {
        "fleet": fleet.name,
        "grain": period.grain,
        "period": period.start,
        "origin": audit.origin,
        "source_url": audit.source_url,
        "raw_file": audit.raw_file.as_posix(),
        **asdict(audit.counts),
    }
    with db, db.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"{fleet.name} {period}"])
        cursor.execute(sql(f"delete_{period.grain}"), values)
        keyed = [(fleet.name, period.start, *row) for row in rows]
        execute_values(cursor, sql(f"insert_{period.grain}"), keyed, page_size=1000)
        cursor.execute(sql("record_audit"), values)
