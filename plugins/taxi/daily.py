"""One day of one fleet: stage it, judge it, load it."""

from pathlib import Path

from psycopg2.extensions import connection

from taxi import trips, warehouse
from taxi.errors import UnusableData
from taxi.lake import Extract
from taxi.queries import connect, sql


class Day(Extract):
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

    def summarise(self) -> tuple[trips.Counts, warehouse.Rows]:
        with connect() as db:
            trips.open_parquet(db, self._staged()).create_view("trips")
            return trips.count(db), db.execute(sql("sum_zones")).fetchall()

    def load(self, target: connection) -> trips.Counts:
        counts, zones = self.summarise()
        warehouse.replace(target, self, counts, zones)
        return counts
