import calendar
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_lab import dates
from airflow_lab.errors import LabError
from taxi.periods import Period

days = st.dates(date(2009, 2, 1), date(2100, 1, 1))


@given(days)
def test_a_month_has_the_calendars_days(day):
    month = Period.month_of(day)
    assert month.start <= day < month.end
    assert (month.end - month.start).days == calendar.monthrange(day.year, day.month)[1]


@given(days)
def test_the_month_before_ends_where_this_one_starts(day):
    assert Period.month_before(day).end == day.replace(day=1)


@given(days)
def test_periods_survive_the_trip_through_xcom(day):
    for period in (Period.day(day), Period.month_of(day)):
        assert Period.parse(str(period)) == period


@given(days)
def test_a_typed_day_covers_exactly_that_day(day):
    span = dates.parse(f"{day.year}-{day.month}-{day.day}")
    assert span.first == datetime(day.year, day.month, day.day)
    assert (span.last + timedelta(microseconds=1)) - span.first == timedelta(days=1)


@pytest.mark.parametrize("typed", ["2024-01-05", "2024-1-5", "2024/01/05", "20240105", " 2024.1.5 "])
def test_unambiguous_spellings_mean_the_same_day(typed):
    assert dates.parse(typed) == dates.Span("day", datetime(2024, 1, 5))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("01/02/2024", "more than one way"),
        ("2024-02-30", "not a date"),
        ("yesterday", "not a date"),
        ("", "not a date"),
    ],
)
def test_other_spellings_are_refused_with_the_cause(typed, cause):
    with pytest.raises(LabError, match=cause):
        dates.parse(typed)


def test_a_range_of_months_crosses_the_year_and_must_not_be_reversed():
    assert dates.months("2023-12", "2024-2") == [date(2023, 12, 1), date(2024, 1, 1), date(2024, 2, 1)]
    with pytest.raises(LabError, match="Swap"):
        dates.months("2024-02", "2024-01")
