"""Turns the dates a user typed into the runs that the DAG's own schedule has for them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from airflow_lab import dates
from airflow_lab.code import Dag
from airflow_lab.errors import LabError
from airflow_lab.site import Site

# A DAG with this tag processes the month before its logical date, and is addressed by that month.
PREVIOUS_MONTH = "previous-month"


@dataclass(frozen=True)
class Tick:
    logical_date: datetime
    interval_end: datetime | None
    """None for a date that is not on the schedule: Airflow then infers the interval."""
    by_firing_time: bool = False

    @property
    def backfill_bound(self) -> datetime:
        """Airflow reads a backfill's range as firing times for a trigger timetable that has an interval."""
        return self.interval_end if self.by_firing_time and self.interval_end else self.logical_date


def label(dag: Dag, logical_date: datetime) -> str:
    if PREVIOUS_MONTH in dag.tags:
        return f"{logical_date.replace(day=1) - timedelta(days=1):%Y-%m}"
    return dates.show(logical_date)


def span_for(dag: Dag, typed: str | date) -> dates.Span:
    span = dates.parse(typed)
    if span.kind == "month" and PREVIOUS_MONTH in dag.tags:
        return dates.Span("month", dates.next_month(span.first))
    return span


def ask(site: Site, dag: Dag, first: datetime, last: datetime) -> tuple[list[Tick], dict[str, Any]]:
    answer = site.api.call("GET", "/lab/ticks", dag=dag.dag_id, first=first.isoformat(), last=last.isoformat())
    for name in ("first", "last", "start_date", "end_date"):
        answer[name] = answer[name] and datetime.fromisoformat(answer[name])
    ticks = [
        Tick(
            datetime.fromisoformat(tick["logical_date"]),
            datetime.fromisoformat(tick["interval_end"]),
            answer["by_firing_time"],
        )
        for tick in answer["ticks"]
    ]
    return ticks, answer


def refuse_outside_life(dag: Dag, ticks: list[Tick], facts: dict[str, Any]) -> None:
    """Airflow would make such runs without tasks, and call them successful."""
    first, last = ticks[0].logical_date, ticks[-1].logical_date
    if facts["start_date"] and first < facts["start_date"]:
        start = dates.show(facts["start_date"].astimezone(first.tzinfo))
        raise LabError(f"{label(dag, first)} is before the start_date of {dag.dag_id}, {start}. Choose a later date.")
    if facts["end_date"] and last > facts["end_date"]:
        end = dates.show(facts["end_date"].astimezone(last.tzinfo))
        raise LabError(f"{label(dag, last)} is after the end_date of {dag.dag_id}, {end}. Choose an earlier date.")


def in_future(dag: Dag, moment: datetime) -> LabError:
    return LabError(f"The run of {dag.dag_id} for {label(dag, moment)} is in the future. Choose an earlier date.")


def no_ticks(site: Site, dag: Dag, near: datetime, typed: str) -> LabError:
    later, _ = ask(site, dag, near, near + timedelta(days=32))
    hint = f" The next is at {dates.show(later[0].logical_date)}." if later else ""
    if PREVIOUS_MONTH in dag.tags:
        hint += " MONTH=2024-01 names a run by its data."
    return LabError(f"The schedule of {dag.dag_id} has no run in {typed}.{hint}")


def on(site: Site, dag: Dag, typed: str | date) -> list[Tick]:
    """The schedule's ticks on one day or in one month, or exactly the instant that was given."""
    span = span_for(dag, typed)
    ticks, facts = ask(site, dag, span.first, span.last)
    if not ticks:
        if facts["periodic"] and span.kind != "instant":
            raise no_ticks(site, dag, span.first, str(typed))
        ticks = [Tick(facts["first"], None)]
    due = [tick for tick in ticks if tick.logical_date <= datetime.now(UTC)]
    if not due:
        raise in_future(dag, ticks[0].logical_date)
    refuse_outside_life(dag, due, facts)
    return due


def between(site: Site, dag: Dag, first: str | date, last: str | date) -> list[Tick]:
    start, end = span_for(dag, first), span_for(dag, last)
    ticks, facts = ask(site, dag, start.first, end.last)
    if not facts["periodic"]:
        raise LabError(f"{dag.dag_id} has no time schedule, so there is nothing to backfill. Use `make trigger`.")
    if facts["first"] > facts["last"]:
        raise LabError(f"FROM ({first}) is after TO ({last}). Swap them.")
    if not ticks:
        raise no_ticks(site, dag, start.first, f"{first} to {last}")
    refuse_outside_life(dag, ticks, facts)
    for tick in ticks:
        if (tick.interval_end or tick.logical_date) >= datetime.now(UTC):
            raise in_future(dag, tick.logical_date)
    return ticks
