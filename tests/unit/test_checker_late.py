import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from uuid import uuid4

import pytest

import checking
from airflow_lab.stores.contents import Scratch
from checking import SHIFT, Drill, clock

DAY = timedelta(days=1)
LATE = clock(3) + SHIFT
MATCH = ([], [])


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    with closing(Scratch(tmp_path_factory.mktemp("scratch"))) as scratch:
        yield scratch


@pytest.fixture
def drill(scratch):
    return Drill(scratch)


SPELLINGS = {
    "date": lambda now: now.date(),
    "time": lambda now: now,
    "local time": lambda now: f"{now + timedelta(hours=13):%F %T}",
    "midnight": lambda now: f"{now:%F} 00:00:00+00",
    "hour": lambda now: f"{now:%F %H}:00:00+00",
    "month": lambda now: f"{now:%Y-%m}",
    "first of the month": lambda now: f"{now:%Y-%m}-01",
    "epoch": lambda now: now.timestamp(),
    "milliseconds": lambda now: int(now.timestamp() * 1000),
    "batch": lambda now: f"load_{now:%Y%m%d_%H%M%S}",
    "prose": lambda now: f"Made on {now.ctime()}, for {now:%B %Y}",
    "json": lambda now: json.dumps({"on": f"{now:%F}", "at": now.isoformat(), "id": str(uuid4())}),
    "form": lambda now: urlencode({"text": f"sent on {now:%F}", "at": now.isoformat()}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_cell_that_shows_its_runs_clock_only_records_the_load(drill, spelling):
    def state(*rows):
        return {"t": [{"n": n, "loaded": SPELLINGS[spelling](now)} for n, now in rows]}

    drill.learn(state((1, clock(1)), (2, clock(1))), state((1, clock(2)), (2, clock(2))))
    assert drill.judge_late(state((1, clock(3)), (2, LATE))) == MATCH
    assert drill.judge_late(state((1, clock(3)), (9, LATE)))[0] == ["t has 1 extra and 1 missing row(s)"]
    assert drill.judge_late(state((1, clock(3)), (2, clock(3)), (2, LATE)))[0] == ["t has 1 extra row(s)"]


@pytest.mark.parametrize("day", ["2025-02-25", "2025-02-26", "2025-03-02", "2025-12-20"])
def test_today_matches_and_yesterday_does_not_at_the_turn_of_a_month_or_year(drill, monkeypatch, day):
    def at(run, seconds=5):
        return datetime.fromisoformat(day).replace(tzinfo=UTC) + timedelta(minutes=25 * run, seconds=seconds)

    def state(now):
        loads = [{"day": now.date(), "month": f"{now:%Y-%m}-01", "year": now.year, "hour": f"{now:%F %H}:00:00"}]
        yesterday = (now - DAY).date()
        return {"loads": loads, "kpi": [{"day": yesterday}], "since": [{"time": f"{yesterday} 00:00:00"}]}

    monkeypatch.setattr(checking, "clock", at)
    drill.learn(state(at(1)), state(at(2)))
    assert [summary.split()[0] for summary in drill.judge_late(state(at(3) + SHIFT))[0]] == ["kpi", "since"]


def test_a_row_or_file_for_another_day_is_a_difference(drill):
    def state(*moments):
        files = {f"{now:%F}.csv": "42\n" for now in moments}
        return files | {"kpi": [{"day": (now - DAY).date(), "n": 42} for now in moments]}

    drill.learn(state(clock(1)), state(clock(2)))
    assert drill.judge_late(state(clock(3), LATE))[0] == ["data/2025-04-05.csv is unexpected", "kpi has 1 extra row(s)"]


def test_a_calendar_may_hold_the_later_day(drill):
    def state(now):
        days = [(clock(0) + DAY * number).date() for number in range(60)]
        return {"days.csv": "day,loaded_on\n" + "".join(f"{day},{now:%F}\n" for day in days)}

    drill.learn(state(clock(1)), state(clock(2)))
    assert drill.judge_late(state(LATE)) == MATCH


def test_only_an_update_stamp_may_turn_into_the_later_time(drill):
    def state(**cells):
        return {"users": [{"id": 1, "updated_at": None, "deleted_at": None} | cells]}

    drill.learn(state(), state())
    assert drill.judge_late(state(updated_at=LATE)) == drill.judge_late(state(updated_at=LATE.date())) == MATCH
    assert drill.judge_late(state(deleted_at=LATE))[0] == ["users has 1 extra and 1 missing row(s)"]


def test_removing_what_was_there_before_is_housekeeping(drill):
    old = [{"n": n, "at": clock(-900), "updated_at": None} for n in (1, 1, 2)]

    def new(now, n=3):
        return {"n": n, "at": now, "updated_at": None}

    def state(rows, files=("old", "new")):
        return {"t": rows} | dict.fromkeys(files, "1\n")

    drill.learn(state([*old, new(clock(1))]), state([*old, new(clock(2))]), start=state(old, ["old"]))
    assert drill.judge_late(state([old[0] | {"updated_at": LATE}, new(LATE)], ["new"])) == (
        [],
        [
            "The later run removed data/old, which was there before the first run.",
            "The later run removed 2 row(s) of t from before the first run.",
        ],
    )
    assert drill.judge_late(state([], []))[0] == ["data/new is missing", "t has 1 missing row(s)"]
    changed = state([*old[:2], old[2] | {"n": 9}, new(LATE)])
    assert drill.judge_late(changed) == (["t has 1 extra and 1 missing row(s)"], [])


def test_removing_a_row_that_the_first_run_loaded_again_is_a_difference(drill):
    def state(run):
        return {"t": [{"n": 1, "at": clock(run)}]}

    drill.learn(state(1), state(2), start=state(-900))
    assert drill.judge_late({"t": []}) == (["t has 1 missing row(s)"], [])
