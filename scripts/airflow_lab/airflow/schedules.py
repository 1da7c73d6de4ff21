"""Turns the dates a user typed into the runs that the DAG's own schedule has for them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from airflow_lab import dates
from airflow_lab.airflow.api import Api
from airflow_lab.airflow.parsing import Dag
from airflow_lab.errors import LabError
from airflow_lab.hints import command, option

# A DAG with this tag processes the month before its logical date, and is addressed by that month.
PREVIOUS_MONTH = "previous-month"


@dataclass(frozen=True)
class Tick:
    """One run that a schedule has."""

    logical_date: datetime
    interval_end: datetime | None
    """None for a date that is not on the schedule: Airflow then infers the interval."""
    by_firing_time: bool = False

    @property
    def backfill_bound(self) -> datetime:
        """Airflow reads a backfill's range as firing times for a trigger timetable that has an interval."""
        return self.interval_end if self.by_firing_time and self.interval_end else self.logical_date


@dataclass(frozen=True)
class Window:
    """What a DAG's schedule has between two times."""

    first: datetime
    last: datetime
    """The two times, in the DAG's time zone."""
    ticks: list[Tick]
    periodic: bool
    """False for a DAG that runs only when something triggers it."""
    start_date: datetime | None
    end_date: datetime | None


def label(dag: Dag, logical_date: datetime) -> str:
    """What a user would type for this run."""
    if PREVIOUS_MONTH in dag.tags:
        return f"{logical_date.replace(day=1) - timedelta(days=1):%Y-%m}"
    return dates.show(logical_date)


def span_for(dag: Dag, typed: str | date) -> dates.Span:
    span = dates.parse(typed)
    if span.kind == "month" and PREVIOUS_MONTH in dag.tags:
        return dates.Span("month", dates.next_month(span.first))
    return span


def window(api: Api, dag: Dag, first: datetime, last: datetime) -> Window:
    answer = api.call("GET", "/lab/ticks", dag=dag.dag_id, first=first.isoformat(), last=last.isoformat())
    if timetable := answer["partitioned"]:
        raise LabError(
            f"{dag.dag_id} has a partitioned timetable, {timetable}, whose runs have a partition key and no logical "
            f"date. The lab cannot choose them by date. Run a partition from Airflow's UI, or use "
            f"{command('trigger', dag=dag.dag_id)} for one run with no partition."
        )
    moment = datetime.fromisoformat
    ticks = [
        Tick(moment(one["logical_date"]), moment(one["interval_end"]), answer["by_firing_time"])
        for one in answer["ticks"]
    ]
    times = {name: answer[name] and moment(answer[name]) for name in ("first", "last", "start_date", "end_date")}
    return Window(ticks=ticks, periodic=answer["periodic"], **times)


def require_within_dates(dag: Dag, ticks: list[Tick], found: Window) -> None:
    """Airflow would make runs before start_date or after end_date without tasks, and call them successful."""
    first, last = ticks[0].logical_date, ticks[-1].logical_date
    if found.start_date and first < found.start_date:
        start = dates.show(found.start_date.astimezone(first.tzinfo))
        raise LabError(f"{label(dag, first)} is before the start_date of {dag.dag_id}, {start}. Choose a later date.")
    if found.end_date and last > found.end_date:
        end = dates.show(found.end_date.astimezone(last.tzinfo))
        raise LabError(f"{label(dag, last)} is after the end_date of {dag.dag_id}, {end}. Choose an earlier date.")


def in_future(dag: Dag, moment: datetime) -> LabError:
    return LabError(f"The run of {dag.dag_id} for {label(dag, moment)} is in the future. Choose an earlier date.")


def no_ticks(api: Api, dag: Dag, near: datetime, typed: str) -> LabError:
    later = window(api, dag, near, near + timedelta(days=32)).ticks
    hint = f" The next is at {dates.show(later[0].logical_date)}." if later else ""
    if PREVIOUS_MONTH in dag.tags:
        hint += f" {option('month', '2024-01')} names a run by its data."
    return LabError(f"The schedule of {dag.dag_id} has no run in {typed}.{hint}")


def on(api: Api, dag: Dag, typed: str | date) -> list[Tick]:
    """The schedule's ticks on one day or in one month, or exactly the instant that was given."""
    span = span_for(dag, typed)
    found = window(api, dag, span.first, span.last)
    if not found.ticks and found.periodic and span.kind != "instant":
        raise no_ticks(api, dag, span.first, str(typed))
    ticks = found.ticks or [Tick(found.first, None)]
    due = [tick for tick in ticks if tick.logical_date <= datetime.now(UTC)]
    if not due:
        raise in_future(dag, ticks[0].logical_date)
    require_within_dates(dag, due, found)
    return due


def between(api: Api, dag: Dag, first: str | date, last: str | date) -> list[Tick]:
    start, end = span_for(dag, first), span_for(dag, last)
    found = window(api, dag, start.first, end.last)
    if not found.periodic:
        raise LabError(f"{dag.dag_id} has no time schedule, so there is nothing to backfill. Use {command('trigger')}.")
    if found.first > found.last:
        raise dates.swapped(first, last)
    if not found.ticks:
        raise no_ticks(api, dag, start.first, f"{first} to {last}")
    require_within_dates(dag, found.ticks, found)
    for tick in found.ticks:
        if (tick.interval_end or tick.logical_date) >= datetime.now(UTC):
            raise in_future(dag, tick.logical_date)
    return found.ticks
