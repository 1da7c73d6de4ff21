"""One day of one fleet: stage it, judge it, load it."""

from dataclasses import dataclass
from pathlib import Path

from psycopg2.extensions import connection

from taxi import trips, warehouse
from taxi.errors import UnusableData
from taxi.fleets import Fleet
from taxi.lake import Lake
from taxi.periods import Period
from taxi.queries import connect, sql


@dataclass(frozen=True)
class Day:
    """A day as one version of its month's raw file has it."""

    lake: Lake
    fleet: Fleet
    period: Period
    raw: Path
    url: str

    def stage(self) -> Path:
        staged = self.lake.staged(self.fleet, self.period, self.raw)
        with self.lake.writing(staged) as draft, connect() as db:
            trips.open_trips(db, self.raw, self.fleet, self.period)
            db.sql(sql("stage_day")).write_parquet(str(draft))
        self.lake.prune_staging(self.fleet)
        return staged

    def _staged(self) -> Path:
        staged = self.lake.staged(self.fleet, self.period, self.raw)
        return staged if staged.exists() else self.stage()

    def validate(self) -> trips.Counts:
        with connect() as db:
            trips.open_parquet(db, self._staged()).create_view("trips")
            counts = trips.count(db)
        if not counts.rows_loaded:
            raise UnusableData(
                f"{self.url}: no {self.fleet.name} trips to load on {self.period} ({counts.rows_read} rows read). "
                "Publish the whole month, then run the day again."
            )
        return counts

    def load(self, target: connection) -> trips.Counts:
        with connect() as db:
            trips.open_parquet(db, self._staged()).create_view("trips")
            counts = trips.count(db)
            zones = db.execute(sql("sum_zones")).fetchall()
            audit = warehouse.Audit(trips.origin(db, self.raw), self.url, self.raw.relative_to(self.lake.root), counts)
        warehouse.replace(target, self.fleet, self.period, zones, audit)
        return counts
