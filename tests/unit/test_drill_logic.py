"""The parts of a drill that decide things, without a cluster."""

from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest

from airflow_lab.drills import drafts, periods, story
from airflow_lab.drills.checker.comparison import Difference, Presence
from airflow_lab.drills.checker.rules import State
from airflow_lab.drills.report import DagReport, Ending, Report, Trial, Verdict
from airflow_lab.drills.runner import Played, Struck
from airflow_lab.drills.scenarios.scenario import Attempt
from airflow_lab.drills.scenarios.writes import MOST_WRITES, sample
from airflow_lab.project import masking
from airflow_lab.sandbox import traffic
from airflow_lab.sandbox.gateway import Caller, Event, Kind
from airflow_lab.stores.calls import without_harmless_repeats
from airflow_lab.stores.folders import not_compared
from airflow_lab.stores.store import Task, Try, Way, Write

NOW = datetime.now(UTC)
LOAD = Task("dag", "load")


def write(kind="INSERT", target="a", store="postgres", task=LOAD, number=1, **names):
    return Write(store, NOW, task, number, kind, target, (Way.CUT,), **names)


def call(method="POST", path="/a", body="", key=None, number=1, host="api.test", **caller):
    who = Caller(**{"service": "worker", "dag": "dag", "task": "load", "try_number": number} | caller)
    return Event(
        Kind.WRITE, host, who, 0, port=443, method=method, url=f"https://{host}{path}", idempotency_key=key, body=body
    )


def played(tries, writes=()):
    listed = [Try(LOAD, "run", number, "success", True, NOW, NOW) for number in range(1, tries + 1)]
    return Played(State({}, NOW, NOW), Struck(True), None, False, listed, NOW, {}, [], [], list(writes))


@pytest.mark.parametrize("count", range(MOST_WRITES + 1))
def test_a_few_writes_are_all_tried(count):
    assert sample([write()] * count) == list(range(count))


def test_many_writes_are_sampled_with_the_first_the_last_and_each_kind():
    chosen = sample([write()] * 500 + [write("UPDATE", "marker")] + [write()] * 499)
    assert len(chosen) == MOST_WRITES
    assert {0, 500, 999} <= set(chosen)


def test_the_sample_has_every_tasks_first_write_of_each_kind_and_first_change_of_store():
    tasks = [Task("dag", f"task_{number}") for number in range(20)]
    writes = [one for task in tasks for one in [write(task=task)] * 50 + [write("set", store="variables", task=task)]]
    assert sample(writes) == [place for number in range(20) for place in (51 * number, 51 * number + 50)]


def test_a_draft_is_recognised_by_its_place_whatever_its_name():
    clean = [write(creates="data/x1.partial"), write(creates="data/a.parquet", removes="data/x1.partial")]
    trial = [write(creates="data/y7.partial"), write(creates="data/z9.partial", number=2)]
    assert drafts.left_by(trial, clean, ["data/a.parquet"]) == {"data/x1.partial", "data/y7.partial"}


def test_a_second_copy_of_a_finished_file_is_no_draft():
    clean = [write(creates="data/x1.partial"), write(creates="data/x1.parquet", removes="data/x1.partial")]
    trial = [write(creates="data/y7.partial"), write(creates="data/y7.parquet", removes="data/y7.partial")]
    assert "data/y7.parquet" not in drafts.left_by(trial, clean, ["data/x1.parquet"])


@pytest.mark.parametrize(
    ("writes", "passing"),
    [
        ([write(creates="d/a"), write(removes="d/a")], {"d/a"}),
        ([write(creates="d/a"), write(removes="d", creates="e")], {"d/a"}),
        ([write(creates="d/b"), write(removes="d/b", creates="d/a"), write(removes="d/a")], {"d/a", "d/b"}),
        ([write(removes="d/a")], set()),
        ([write(creates="d/a")], set()),
        ([write(creates="d/a"), write(removes="d/a"), write(creates="d/a")], set()),
    ],
)
def test_a_draft_is_what_the_clean_run_creates_and_does_not_keep(writes, passing):
    assert drafts.passing_names(writes) == passing


@pytest.mark.parametrize(
    ("calls", "count"),
    [
        ([call(), call(number=2)], 2),
        ([call("PUT"), call("PUT", number=2), call("DELETE", "/b"), call("DELETE", "/b")], 2),
        ([call("PUT", "/1"), call("PUT", "/2", number=2)], 2),
        ([call(key="k"), call(key="k", number=2)], 1),
        ([call(key="k1"), call(key="k2", number=2)], 2),
        ([call(path="/events", body="at 10:00:01"), call(path="/events", body="at 10:00:09", number=2)], 1),
        ([call(path="/events", body="at 10:00:01"), call(path="/events", body="at 10:00:09")], 2),
        ([call(path="/events", body="total 5"), call(path="/events", body="total 10", number=2)], 2),
    ],
)
def test_only_harmless_repeats_of_a_call_are_dropped(calls, count):
    assert len(without_harmless_repeats(calls, ["POST /events"])) == count


def test_notices_and_telemetry_are_not_calls():
    others = [
        call(in_callback=True),
        call(service="dag-processor"),
        call(host="hooks.slack.com"),
        call(host="a.scarf.sh"),
    ]
    assert [traffic.is_call(one) for one in (call(), *others)] == [True, False, False, False, False]
    assert traffic.notices(others) == ["2 to api.test", "1 to hooks.slack.com"]


@pytest.mark.parametrize(
    ("read", "is_another_period"),
    [
        ("GET /rates?day=2024-01-15", False),
        ("GET /rates?day=2027-02-08", True),
        ("GET /rates/2027/02", True),
        ('POST /search {"from": "2027-02-08T00:00:00"}', True),
        ("GET /rates?day=2024-01-15&X-Amz-Date=20270208T101500Z&timestamp=2027-02-08T10%3A15", False),
        ("GET /orders/20270208123456", False),
    ],
)
def test_a_read_is_of_another_period_when_it_asks_for_a_new_date(read, is_another_period):
    assert bool(periods.of_other_periods([read], ["GET /rates?day=2024-01-15"], [2027])) == is_another_period


def test_dbts_output_is_left_out_only_beside_a_dbt_project(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/dbt_project.yml").touch()
    names = ["shop/target/a.json", "shop/logs/dbt.log", "a/__pycache__/b.pyc", ".locks/x"]
    assert [name for name in [*names, "target/a.csv", "a.tmp", "alerts.jsonl"] if not_compared(tmp_path)(name)] == names


def test_the_story_shows_where_the_fault_struck_and_what_the_second_try_did():
    rows, cursor = write(target="tickets"), write("set", "Variable cursor")
    attempt = Attempt("", None, (), LOAD, (cursor, Way.BEFORE))
    assert story.tell(attempt, played(2, [write(target="tickets", number=2)]), played(1, [rows, cursor])) == [
        "load, try 1: INSERT tickets → FAULT: killed just before set Variable cursor",
        "load, try 2: INSERT tickets",
    ]


@pytest.mark.parametrize(("tries", "says"), [(1, "swallowed the error"), (2, "A second try skips")])
def test_the_cause_speaks_of_a_second_try_only_if_there_was_one(tries, says):
    missing = Difference("sales", Presence.DIFFERENT, [], 0, [], 1, [])
    assert says in story.likely_cause(Attempt("", None, (), LOAD, (write(), Way.CUT)), played(tries), [missing])


@pytest.mark.parametrize(
    ("verdicts", "overall"),
    [
        (["PASS", "n/a"], "PASS"),
        (["PASS", "INCONCLUSIVE"], "INCONCLUSIVE"),
        (["INCONCLUSIVE", "FAIL", "PASS"], "FAIL"),
        (["n/a"], "INCONCLUSIVE"),
    ],
)
def test_the_worst_verdict_stands_and_nothing_tried_is_no_pass(tmp_path, verdicts, overall):
    trials = [Trial("rerun", "<x> \x00", Verdict(verdict), note="why") for verdict in verdicts]
    report = Report(tmp_path, "now", [DagReport("d", trials=trials)])
    assert report.summary.startswith(f"{overall}:")
    assert bool(report) == (overall == "PASS")
    assert len(ElementTree.fromstring(report.as_junit()).findall(".//failure")) == verdicts.count("FAIL")


@pytest.mark.parametrize("ending", [Ending.INTERRUPTED, Ending.OWN_ERROR])
def test_a_drill_that_ended_early_is_no_pass(tmp_path, ending):
    report = Report(tmp_path, "now", [DagReport("d", trials=[Trial("rerun", "x")])], ending=ending)
    assert report.verdict == "INCONCLUSIVE"
    assert len(ElementTree.fromstring(report.as_junit()).findall(".//error")) == 1


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("hunter2 & co", "sent hunter2%20%26%20co"),
        ("postgres://ann:hunter2%21@db/x", "sent hunter2!"),
        ('{"host": "sent", "extra": {"api_key": "hunter2"}}', "sent hunter2"),
        ("hunter2hunter2hunter2", "sent hunter2hunter2hu"),
    ],
)
def test_a_secret_is_masked_however_it_is_spelled_or_cut_short(setting, shown):
    assert masking.mask(shown, masking.parts_of(setting)) == "sent ***"
