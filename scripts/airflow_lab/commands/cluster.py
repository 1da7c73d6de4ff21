"""demo, up, down and reset."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_lab.commands import data, runs
from airflow_lab.commands.terminal import open_lab, show, show_rows
from airflow_lab.errors import LabError

if TYPE_CHECKING:
    from airflow_lab.lab import Lab

DEMO_RESULT = """
    SELECT day, count(*) AS zones, sum(trips) AS trips, sum(fares) AS fares, min(origin) AS origin
    FROM daily_zone d JOIN load_audit a ON (a.fleet, a.grain, a.period) = (d.fleet, 'day', d.day)
    WHERE d.fleet = 'yellow' AND day BETWEEN '2024-01-01' AND '2024-01-31'
    GROUP BY day ORDER BY day
"""


def show_address(lab: "Lab") -> None:
    show(f"Airflow    {lab.url}  user admin, password {lab.settings.password}")
    show(f"Warehouse  postgresql://warehouse@127.0.0.1:{lab.settings.warehouse_port}/warehouse  password in .env")


def demo() -> None:
    """Start, seed, backfill January 2024, check, and show the result."""
    with open_lab() as lab:
        lab.up()
        if lab.home.has_taxis:
            from airflow_lab.seeding.source import DEMO_MONTH

            lab.source.publish_missing(["yellow"], [DEMO_MONTH])
    if lab.home.has_taxis:
        runs.backfill()
        data.check()
        days = lab.sql(DEMO_RESULT)
        show(f"\ndaily_zone holds {sum(day['trips'] for day in days):,} yellow trips in {len(days)} days. Week one:")
        show_rows(days[:7], "  ")
        show("\nNext, crash the pipeline and see whether its data survives: make drill DAG=taxi_daily\n")
    else:
        show("This lab has no taxi example. Save a DAG in dags/, then: make trigger DAG=its_id\n")
    show_address(lab)


def up(workers: Annotated[int | None, typer.Option(help="How many Celery workers. Kept in .env.")] = None) -> None:
    """Start the lab, and return when it can run a task."""
    from airflow_lab import disposable

    with open_lab() as lab:
        lab.up(workers)
        disposable.sweep()
    show_address(lab)


def down() -> None:
    """Stop the lab and keep everything."""
    with open_lab() as lab:
        lab.down()
    show("Stopped. Everything is kept; `make up` starts it again.")


def reset(yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """List what the lab itself made, and delete it after asking."""
    from airflow_lab import housekeeping

    with open_lab() as lab:
        items = housekeeping.inventory(lab)
        if not items:
            show("There is nothing to delete.")
            return
        show("This deletes:\n" + "\n".join(f"  {item}" for item in items))
        show("It keeps .env, your code and every other file in data/.")
        if not yes and not (sys.stdin.isatty() and typer.confirm("Delete?")):
            raise LabError("Nothing was deleted. `make reset YES=1` deletes without asking.")
        lab.reset()
    show("Deleted.")
