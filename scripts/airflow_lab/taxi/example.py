"""What the taxi example adds to a lab. It imports DuckDB only when it needs it, since that takes a moment."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_lab import dates
from airflow_lab.cluster.database import Cursor
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.example import Example
from airflow_lab.hints import option
from airflow_lab.lab import Lab
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter
from airflow_lab.taxi import facts

if TYPE_CHECKING:
    from airflow_lab.taxi.source import Source

ROWS_FOR_A_DRILL = 100_000


def source_of(cluster: Cluster) -> "Source":
    from airflow_lab.taxi.source import Source

    return Source(cluster.project, cluster.reporter)


class TaxiExample(Example):
    not_compared = ("data/alerts.jsonl",)

    def prepare(self, cluster: Cluster) -> None:
        """A new lab gets some months of trips. A sandbox starts with none."""
        facts.source_url(cluster.settings)
        seeded = cluster.project.state / "seeded"
        if not seeded.exists() and not cluster.project.is_sandbox:
            source_of(cluster).seed_new_lab()
            seeded.touch()

    def publish_missing(self, cluster: Cluster, names: list[str], months: list[date]) -> None:
        source_of(cluster).publish_missing(names, months, ROWS_FOR_A_DRILL)

    def lend_tables(self, cluster: Cluster, cursor: Cursor, checks: str) -> None:
        if "lab_recount" in checks:
            from airflow_lab.taxi import recount

            recount.lend(cluster, cursor)


def example_of(project: Project) -> Example:
    return TaxiExample() if facts.is_in(project) else Example()


def open_lab(folder: Path, reporter: Reporter) -> Lab:
    """The lab of the project that holds this folder, with the example if the project has it."""
    project = Project.find(folder)
    return Lab(project, reporter, example_of(project))


def seed(
    cluster: Cluster,
    fleet: str | None,
    month: str | None,
    last_month: str | None,
    rows: int | None,
    file: str | Path | None,
    *,
    force: bool,
) -> None:
    """Publishes synthetic months, or a real trip or zone file, on the source."""
    if not facts.is_in(cluster.project):
        raise LabError("`seed` publishes an example's input, and this project has no example.")
    months = dates.months(month, last_month or month) if month else None
    if file is None:
        source_of(cluster).publish_synthetic(fleet, months, rows, force=force)
    elif rows is not None or (months and len(months) > 1):
        others = f"{option('rows')}, {option('from')} and {option('to')}"
        raise LabError(f"{option('file')} publishes one file as it is. Leave out {others}.")
    else:
        source_of(cluster).publish_file(Path(file).expanduser(), fleet, months[0] if months else None, force=force)
