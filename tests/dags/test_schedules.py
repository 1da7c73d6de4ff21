import pytest

from lab_runtime.schedules import BadSchedule, forecast_cron


def days(runs, key, only=None):
    return [run[key][5:10] for run in runs if only is None or run[only]]


def test_daily_seen_during_the_ninth_has_four_runs_or_five_by_semantics():
    found = forecast_cron("@daily", "2020-09-05", "2020-09-09T23:59", "UTC")
    assert days(found["interval"], "logical_date", "catchup_on") == ["09-05", "09-06", "09-07", "09-08"]
    assert days(found["interval"], "logical_date", "catchup_off") == ["09-08"]
    assert days(found["trigger"], "logical_date", "catchup_on") == ["09-05", "09-06", "09-07", "09-08", "09-09"]


def test_mondays_run_on_friday_and_fridays_on_monday():
    runs = forecast_cron("0 0 * * 1,5", "2020-08-15", None, "UTC")["interval"][:3]
    assert days(runs, "logical_date") == ["08-17", "08-21", "08-24"]
    assert days(runs, "starts_at") == ["08-21", "08-24", "08-28"]


def test_a_local_schedule_keeps_its_hour_across_daylight_saving():
    run = forecast_cron("0 6 * * *", "2024-03-09", None, "America/New_York")["interval"][0]
    assert (run["logical_date"], run["starts_at"]) == ("2024-03-09T06:00:00-05:00", "2024-03-10T06:00:00-04:00")


@pytest.mark.parametrize(
    ("cron", "zone", "says"),
    [("every day", "UTC", "not a preset"), ("0 0 31 2 *", "UTC", "ever fires"), ("@daily", "Mars/Base", "time zone")],
)
def test_a_bad_schedule_is_refused(cron, zone, says):
    with pytest.raises(BadSchedule, match=says):
        forecast_cron(cron, "2024-01-01", None, zone)
