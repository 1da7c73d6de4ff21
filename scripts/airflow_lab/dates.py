"""Dates as people type them. Only spellings that can mean one thing are read."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from airflow_lab.errors import LabError
from airflow_lab.hints import option

YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2})(?:[T ](\d{1,2}):(.+))?)?")


@dataclass(frozen=True)
class Span:
    """A month, a day or an instant. Without an offset, it is read in the DAG's time zone."""

    kind: Literal["month", "day", "instant"]
    first: datetime

    @property
    def last(self) -> datetime:
        if self.kind == "instant":
            return self.first
        after = next_month(self.first) if self.kind == "month" else self.first + timedelta(days=1)
        return after - timedelta(microseconds=1)


def next_month(month: datetime) -> datetime:
    return (month.replace(day=1) + timedelta(days=31)).replace(day=1)


def parse(text: str | date) -> Span:
    typed = (text if isinstance(text, str) else text.isoformat()).strip()
    found = YEAR_FIRST.fullmatch(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", typed))
    if not found:
        why = (
            "could be read in more than one way" if re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d+", typed) else "is not a date"
        )
        raise LabError(f"{typed!r} {why}. Write the year first: 2024-01-15, 2024-01 or 2024-01-15T06:00.")
    year, month, day, hour, rest = found.groups()
    try:
        start = datetime(int(year), int(month), int(day or 1))
        if not 1900 <= start.year <= 2999:
            raise ValueError("the year is out of range")
        if hour:
            return Span("instant", datetime.fromisoformat(f"{start:%Y-%m-%d}T{hour:0>2}:{rest}"))
    except ValueError as error:
        raise LabError(f"{typed!r} is not a date: {error}.") from None
    return Span("day" if day else "month", start)


def month(text: str) -> datetime:
    span = parse(text)
    if span.kind != "month":
        raise LabError(f"{text!r} is not a month. Write it as 2024-01.")
    return span.first


def swapped(first: object, last: object) -> LabError:
    return LabError(f"{option('from')} ({first}) is after {option('to')} ({last}). Swap them.")


def months(first: str, last: str) -> list[date]:
    current, end = month(first), month(last)
    if current > end:
        raise swapped(first, last)
    found = []
    while current <= end:
        found.append(current.date())
        current = next_month(current)
    return found


def show(moment: datetime) -> str:
    """As short as it can be without losing anything but fractions of a second."""
    return f"{moment:%Y-%m-%dT%H:%M:%S}".removesuffix(":00").removesuffix("T00:00")
