"""Asks Airflow's own timetables which runs a schedule makes."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, TimeRestriction, Timetable
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable

MOST_RUNS = 10_000


class BadSchedule(ValueError):
    """The question cannot be answered as it was asked."""


def in_zone(text: str, zone: Any) -> pendulum.DateTime:
    """A time with no offset is a wall-clock time in the schedule's zone."""
    return pendulum.instance(datetime.fromisoformat(text), tz=zone).in_timezone("UTC")


def runs(timetable: Timetable, earliest: Any, latest: Any) -> Iterator[DagRunInfo]:
    restriction = TimeRestriction(earliest, latest, catchup=True)
    info = None
    while info := timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=restriction):
        yield info


def describe(infos: Iterator[DagRunInfo], zone: Any) -> list[dict[str, str]]:
    listed = list(islice(infos, MOST_RUNS + 1))
    if len(listed) > MOST_RUNS:
        raise BadSchedule(f"That is more than {MOST_RUNS:,} runs. Choose a shorter range.")
    return [
        {
            "logical_date": info.data_interval.start.in_timezone(zone).isoformat(),
            "interval_end": info.data_interval.end.in_timezone(zone).isoformat(),
            "starts_at": info.run_after.in_timezone(zone).isoformat(),
        }
        for info in listed
        if info.data_interval
    ]


def dated_between(timetable: Timetable, start_date: Any, earliest: Any, latest: Any) -> Iterator[DagRunInfo]:
    """The runs whose logical dates lie in a range. A timetable's own range is not always that."""
    begin, delta = earliest, getattr(timetable, "_delta", None)
    if delta and start_date and start_date < earliest:
        # A schedule of a fixed length counts from wherever it is asked to begin.
        begin = pendulum.instance(start_date)
        if isinstance(delta, timedelta):
            step = delta.total_seconds()
            begin = begin.add(seconds=(earliest - begin).total_seconds() // step * step)
    # A trigger timetable with an interval fires that long after its logical date.
    end = latest + (getattr(timetable, "_interval", None) or timedelta())
    return (
        info for info in runs(timetable, begin, end) if info.logical_date and earliest <= info.logical_date <= latest
    )


def partitioned(timetable: Timetable) -> str | None:
    """The name of a time schedule whose runs have partition keys in place of logical dates."""
    return type(timetable).__name__ if timetable.partitioned and timetable.periodic else None


def ticks(dag: Any, first: str, last: str) -> dict[str, Any]:
    """The runs that a DAG's schedule has between two local times, both included."""
    if name := partitioned(dag.timetable):
        return {"partitioned": name}
    earliest, latest = in_zone(first, dag.timezone), in_zone(last, dag.timezone)
    periodic = dag.timetable.periodic
    starts = [start for task in dag.tasks if (start := task.start_date)]
    start_date = dag.start_date or min(starts, default=None)
    found = dated_between(dag.timetable, start_date, earliest, latest) if periodic else iter(())
    return {
        "first": earliest.in_timezone(dag.timezone).isoformat(),
        "last": latest.in_timezone(dag.timezone).isoformat(),
        "periodic": periodic,
        "partitioned": None,
        "start_date": start_date,
        "by_firing_time": bool(getattr(dag.timetable, "_interval", None)),
        "end_date": dag.end_date,
        "ticks": describe(found, dag.timezone),
    }


def forecast(timetable: Timetable, start: Any, end: Any, until: Any, zone: Any) -> list[dict[str, Any]]:
    """Every run that has started by `until`, and the next; without `until`, the first ten.

    `catchup_off` marks what exists if the DAG is first unpaused at `until`: the latest run alone.
    """
    if until is None:
        return list(describe(islice(runs(timetable, start, end), 10), zone))

    def through_next() -> Iterator[DagRunInfo]:
        for info in runs(timetable, start, end):
            yield info
            if info.run_after > until:
                return

    listed: list[dict[str, Any]] = list(describe(through_next(), zone))
    for run in listed:
        run["catchup_on"] = datetime.fromisoformat(run["starts_at"]) <= until
        run["catchup_off"] = False
    if due := [run for run in listed if run["catchup_on"]]:
        # Past the end date, the latest run may be one that the DAG no longer allows.
        following = islice(runs(timetable, in_zone(due[-1]["logical_date"], zone), None), 1, 2)
        due[-1]["catchup_off"] = all(info.run_after > until for info in following)
    return listed


def forecast_cron(cron: str, start: str, until: str | None, zone_name: str) -> dict[str, Any]:
    try:
        zone = pendulum.timezone(zone_name)
    except ValueError:
        raise BadSchedule(f"{zone_name!r} is not a time zone. Try America/New_York or UTC.") from None
    timetables: dict[str, Timetable] = {
        "interval": CronDataIntervalTimetable(cron, zone),
        "trigger": CronTriggerTimetable(cron, timezone=zone),
    }
    try:
        timetables["interval"].validate()
        seen = in_zone(until, zone) if until else None
        return {
            name: forecast(timetable, in_zone(start, zone), None, seen, zone) for name, timetable in timetables.items()
        }
    except BadSchedule:
        raise
    except Exception as error:
        raise BadSchedule(f"{cron!r} is not a preset or a cron expression that ever fires: {error}") from None


def forecast_dag(dag: Any, start: str | None, until: str | None) -> dict[str, Any]:
    if not dag.timetable.periodic:
        raise BadSchedule(f"{dag.dag_id} has no time schedule: it runs when it is triggered.")
    if kind := partitioned(dag.timetable):
        raise BadSchedule(f"{dag.dag_id} has a partitioned timetable, {kind}, whose runs the lab cannot list by date.")
    first = in_zone(start, dag.timezone) if start else pendulum.instance(dag.start_date or pendulum.now())
    if dag.start_date:
        first = max(first, pendulum.instance(dag.start_date))
    seen = in_zone(until, dag.timezone) if until else None
    end = dag.end_date and pendulum.instance(dag.end_date)
    name = f"{type(dag.timetable).__name__}, catchup={dag.catchup}"
    return {name: forecast(dag.timetable, first, end, seen, dag.timezone)}
