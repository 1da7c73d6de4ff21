"""Connects the taxi DAGs to the taxi logic: a run's period, the lake, and what travels by XCom."""

import os
from pathlib import Path
from typing import TypedDict

from airflow.sdk import ExceptionRetryPolicy, RetryAction, RetryRule, get_current_context

from pipelines.resources import data_dir
from taxi.daily import Day
from taxi.errors import UnusableData
from taxi.fleets import Fleet
from taxi.lake import Lake
from taxi.monthly import Month
from taxi.periods import Period
from taxi.source import Source

RETRY_WHAT_CAN_HEAL = ExceptionRetryPolicy([RetryRule(UnusableData, action=RetryAction.FAIL)])


class Landed(TypedDict):
    """One version of a month's file, and the period to take from it."""

    period: str
    raw: str
    url: str


def period_of_run(grain: str) -> Period:
    """From the logical date, or else from the param named `day` or `month`. Never from the clock."""
    context = get_current_context()
    when, asked = context.get("logical_date"), context["params"].get(grain)
    example = "2024-01-15" if grain == "day" else "2024-01"
    if when is None and not asked:
        raise UnusableData(
            f"This run has no logical date, so it needs the `{grain}` parameter. Give it a logical date "
            f"""({"DATE" if grain == "day" else "MONTH"}={example}), or CONF='{{"{grain}": "{example}"}}'."""
        )
    try:
        wanted = Period.parse(asked) if asked else None
    except ValueError:
        wanted = None
    if asked and (wanted is None or wanted.grain != grain):
        raise UnusableData(f"The `{grain}` parameter is {asked!r}. Write it as {example}.")
    if when is None and wanted:
        return wanted
    assert when
    dated = Period.day(when) if grain == "day" else Period.month_before(when)
    if wanted and wanted != dated:
        raise UnusableData(
            f"The logical date means {dated} and the `{grain}` parameter {wanted}. Give only one of them."
        )
    return dated


def source() -> Source:
    return Source(os.environ["TAXI_SOURCE_URL"], Lake(data_dir()))


def land(fleet: Fleet, period: Period) -> Landed:
    raw = source().land_trips(fleet, period.month)
    return {"period": str(period), "raw": str(raw), "url": source().trips_url(fleet, period.month)}


def day(fleet: Fleet, landed: Landed) -> Day:
    return Day(Lake(data_dir()), fleet, Period.parse(landed["period"]), Path(landed["raw"]), landed["url"])


def month(fleet: Fleet, landed: Landed) -> Month:
    return Month(Lake(data_dir()), fleet, Period.parse(landed["period"]), Path(landed["raw"]), landed["url"])
