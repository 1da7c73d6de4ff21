"""One month of one fleet: judge it, clean it, sum it by borough."""

from pathlib import Path

from psycopg2.extensions import connection

from taxi import trips, warehouse
from taxi.errors import SuspectMonth
from taxi.lake import Extract, Lake
from taxi.queries import connect, sql
from taxi.zones import read_boroughs


class Month(Extract):
    def validate(self, min_rows: int | None = None, max_outside_share: float | None = None) -> trips.Counts:
        floor = self.fleet.row_floor(self.period.start) if min_rows is None else min_rows
        limit = self.fleet.max_outside_share if max_outside_share is None else max_outside_share
        with connect() as db:
            trips.open_trips(db, self.raw, self.fleet, self.period)
            counts = trips.count(db)
        if counts.rows_read < floor:
            raise SuspectMonth(
                f"{self.url} has {counts.rows_read:,} rows, fewer than min_rows ({floor:,}). "
                "If the month really is that small, run it with a lower min_rows."
            )
        if counts.rejected_outside_period > limit * counts.rows_read:
            raise SuspectMonth(
                f"{self.url} has {counts.rejected_outside_period:,} of {counts.rows_read:,} rows outside "
                f"{self.period}, more than max_outside_share ({limit}). If that is right, run it with a higher one."
            )
        return counts

    def transform(self) -> Path:
        clean = self.lake.clean(self.fleet, self.period)
        with self.lake.writing(clean) as draft, connect() as db:
            trips.open_trips(db, self.raw, self.fleet, self.period)
            db.sql(sql("clean_month")).write_parquet(str(draft))
        return clean

    def summarise(self, zone_table: Path) -> tuple[trips.Counts, warehouse.Rows]:
        """Sums the raw version that this run validated: another run may replace the clean file."""
        boroughs = read_boroughs(zone_table)
        with connect() as db:
            trips.open_trips(db, self.raw, self.fleet, self.period)
            return trips.count(db), db.execute(
                sql("sum_boroughs"), [list(boroughs), list(boroughs.values())]
            ).fetchall()

    def load_summary(self, target: connection, zone_table: Path) -> trips.Counts:
        counts, boroughs = self.summarise(zone_table)
        warehouse.replace(target, self, counts, boroughs)
        export_summary(self.lake, target)
        return counts


def export_summary(lake: Lake, source: connection) -> None:
    """Copies the warehouse's table into a new DuckDB file.

    DuckDB allows one process to hold a file. Nobody ever opens the published one to write, so a user
    may keep it open; and since the table is read inside the writer's turn, no month is lost.
    """
    with lake.writing(lake.summary) as draft:
        with source, source.cursor() as cursor:
            cursor.execute("SELECT fleet, month, borough, trips, fares, tips FROM monthly_borough ORDER BY 1, 2, 3")
            columns = [list(column) for column in zip(*cursor.fetchall(), strict=True)]
        Path(f"{draft}.wal").unlink(missing_ok=True)
        with connect(draft) as db:
            db.execute(sql("export_summary"), columns or [[]] * 6)
