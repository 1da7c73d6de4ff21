"""Publishes files in the folder that the `source` service serves."""

import csv
import filecmp
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb

from airflow_lab.errors import LabError, unknown
from airflow_lab.hints import option
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter
from airflow_lab.taxi import real, synthetic, zones
from airflow_lab.taxi.facts import DEMO_MONTH, published_folder

MOST_ROWS = 50_000_000
MOST_MONTHS = 60
MOST_BYTES = 4 * 1024**3


def default_months(today: date) -> list[date]:
    """The demo's month, and those that a daily or monthly DAG asks for when it is unpaused today."""
    yesterday = (today - timedelta(days=1)).replace(day=1)
    previous = (today.replace(day=1) - timedelta(days=1)).replace(day=1)
    # A monthly run falls on the 3rd, so until then the latest one is for the month before last.
    latest_monthly = (previous - timedelta(days=1)).replace(day=1) if today.day <= 3 else previous
    return sorted({DEMO_MONTH, yesterday, today.replace(day=1), previous, latest_monthly})


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    with tempfile.TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as db:
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        yield db


def recipe_of(path: Path) -> str | None:
    """None for a real file."""
    query = "SELECT decode(value) FROM parquet_kv_metadata(?) WHERE key = ?::BLOB"
    with duckdb.connect() as db:
        try:
            found = db.execute(query, [glob.escape(str(path)), synthetic.MARK]).fetchall()
        except duckdb.Error:
            return None
    return str(found[0][0]) if found else None


@dataclass(frozen=True)
class Source:
    project: Project
    reporter: Reporter

    @property
    def folder(self) -> Path:
        return published_folder(self.project)

    def trips(self, fleet: str, month: date) -> Path:
        return self.folder / "trip-data" / f"{fleet}_tripdata_{month:%Y-%m}.parquet"

    @property
    def zone_table(self) -> Path:
        return self.folder / "misc" / "taxi_zone_lookup.csv"

    def seed_new_lab(self) -> None:
        self.publish_missing(list(synthetic.SHAPES), default_months(datetime.now(UTC).date()))

    def publish_missing(self, fleets: list[str], months: list[date], rows: int | None = None) -> None:
        with self._seeding():
            wanted = [(known_fleet(fleet), month) for fleet in fleets for month in months]
            self._generate([one for one in wanted if not self.trips(*one).exists()], rows)

    def publish_synthetic(self, fleet: str | None, months: list[date] | None, rows: int | None, *, force: bool) -> None:
        if rows is not None and not 1 <= rows <= MOST_ROWS:
            raise LabError(f"{option('rows')} must be from 1 to {MOST_ROWS:,}.")
        if months and len(months) > MOST_MONTHS:
            raise LabError(f"That is {len(months)} months, and one command publishes at most {MOST_MONTHS}.")
        fleets = [known_fleet(fleet)] if fleet else list(synthetic.SHAPES)
        wanted = [(name, month) for name in fleets for month in months or default_months(datetime.now(UTC).date())]
        with self._seeding():
            kept = [
                one for one in wanted if not force and self.trips(*one).exists() and not recipe_of(self.trips(*one))
            ]
            for name, month in kept:
                message = f"{name} {month:%Y-%m} is a real file, and stays. {option('force', True)} replaces it."
                if kept == wanted:
                    raise LabError(message)
                self.reporter.say(message)
            self._generate([one for one in wanted if one not in kept], rows)

    def publish_file(self, path: Path, fleet: str | None, month: date | None, *, force: bool) -> None:
        if not path.is_file():
            raise LabError(f"There is no file {path}.")
        if not 0 < path.stat().st_size <= MOST_BYTES:
            raise LabError(f"{path} is empty, or over the limit of {MOST_BYTES // 1024**3} GiB.")
        try:
            with self._seeding(), connect() as db:
                columns = real.open_file(db, path)
                if {"locationid", "borough"} <= columns.keys():
                    rows = real.zone_rows(db, path, columns)
                    self._publish_zones(rows)
                    self.reporter.say(f"Published the zone table: {len(rows)} zones.")
                    return
                fleet, month = real.fleet_and_month(path, fleet and known_fleet(fleet), month)
                if not force:
                    real.require_trip_columns(path, columns, fleet)
                with self._publishing(self.trips(fleet, month)) as draft:
                    if real.is_parquet(path):
                        shutil.copyfile(path, draft)
                    else:
                        real.convert_csv(db, path, columns, month, draft)
                    if not force:
                        real.require_month(db, path, draft, fleet, month)
                count = db.table("file").count("*").fetchall()[0][0]
        except duckdb.Error as error:
            detail = " ".join(line.strip() for line in str(error).split("\n\n")[0].splitlines()[:3])
            raise LabError(f"{path} cannot be read as Parquet or UTF-8 CSV: {detail}") from None
        self.reporter.say(f"Published {fleet} {month:%Y-%m} from {path.name}: {count:,} rows.")

    @contextmanager
    def _seeding(self) -> Iterator[None]:
        with self.project.lock("seed", self.reporter):
            for leftover in self.folder.glob("*/*.tmp"):
                leftover.unlink()
            yield
            if not self.zone_table.exists():
                self._publish_zones(zones.synthetic_rows())

    def _generate(self, wanted: list[tuple[str, date]], rows: int | None) -> None:
        def one(fleet: str, month: date) -> str:
            path, count = self.trips(fleet, month), rows or synthetic.full_size(fleet, month)
            if not path.exists() or recipe_of(path) != synthetic.recipe(fleet, month, count):
                with self._publishing(path) as draft, connect() as db:
                    synthetic.write(db, draft, fleet, month, count)
            return f"Published {fleet} {month:%Y-%m}: {count:,} synthetic rows."

        pool = ThreadPoolExecutor(2)
        try:
            for message in pool.map(lambda pair: one(*pair), wanted):
                self.reporter.say(message)
        except duckdb.IOException as error:
            raise LabError(f"Could not write to {self.folder}: {error}") from None
        finally:
            pool.shutdown(cancel_futures=True)

    def _publish_zones(self, rows: list[tuple[object, ...]]) -> None:
        with self._publishing(self.zone_table) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([zones.HEADER, *rows])

    @contextmanager
    def _publishing(self, path: Path) -> Iterator[Path]:
        path.parent.mkdir(parents=True, exist_ok=True)
        for folder in (self.folder, path.parent):
            folder.chmod(0o755)
        draft = path.with_name(f".{path.name}.tmp")
        try:
            yield draft
            draft.chmod(0o644)
            if path.exists():
                if filecmp.cmp(draft, path, shallow=False):
                    return
                # The server's ETag is the size and the second of writing, and must change.
                newer = max(draft.stat().st_mtime, path.stat().st_mtime + 1)
                os.utime(draft, (newer, newer))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def known_fleet(fleet: str) -> str:
    if fleet.lower() not in synthetic.SHAPES:
        raise unknown("fleet", fleet, synthetic.SHAPES)
    return fleet.lower()
