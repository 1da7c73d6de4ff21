import json

import pytest

from driving import eventually


def callbacks_done(lab):
    """Callbacks run in the DAG processor, in order, so the alert of a later failure shows that they have."""
    before = len((lab.data / "alerts.jsonl").read_text().splitlines())
    with lab.fail("alerting", "once", how="kill"):
        lab.trigger("alerting")
    eventually(lambda: len((lab.data / "alerts.jsonl").read_text().splitlines()) > before)


@pytest.mark.parametrize(
    ("task", "how", "when"),
    [
        ("mapped", "kill", "after"),
        ("choose", "raise", "after"),
        ("group.shell", "raise", "before"),
        ("choose", "hang", "before"),
    ],
)
def test_a_fault_strikes_any_task_once_and_says_so_in_its_log(lab, make, task, how, when):
    make("fail", DAG="shapes", TASK=task, HOW=how, WHEN=when)
    (run,) = lab.trigger("shapes").runs
    assert run.ok
    assert [one.task_id for one in run.tasks if one.tries > 1] == [task]
    assert f"forced by airflow-lab: {how} {when}" in make("logs", DAG="shapes", TASK=task).stdout


@pytest.mark.parametrize(("when", "loaded"), [("before", False), ("after", True)])
def test_after_strikes_once_the_work_is_done_and_before_does_not(lab, blank, when, loaded):
    lab.seed("green", "2022-02", rows=5000)
    with lab.fail("green_daily", "load", when=when, times=3):
        assert "forced" in lab.trigger("green_daily", "2022-02-07").task("load").error
    assert bool(lab.sql("TABLE load_audit")) == loaded


def test_status_shows_what_is_armed_and_heal_disarms_it(lab, make):
    make("fail", DAG="echo", TASK="report", TIMES=2)
    (armed,) = json.loads(make("status", FORMAT="json").stdout)["faults"]
    assert armed == {"dag": "echo", "task": "report", "how": "raise", "when": "before", "times": 2}
    make("heal")
    assert lab.trigger("echo")


def test_unknown_names_are_refused_with_the_nearest(make):
    assert "Nearest: group.shell" in make("fail", ok=False, DAG="shapes", TASK="shell").stderr
    assert "HOW must be" in make("fail", ok=False, DAG="shapes", TASK="choose", HOW="explode").stderr


@pytest.mark.parametrize("how", ["raise", "kill"])
def test_a_final_failure_raises_exactly_one_alert(lab, new_alerts, how):
    with lab.fail("alerting", "once", how=how):
        (run,) = lab.trigger("alerting").runs
    eventually(lambda: new_alerts("alerting"))
    callbacks_done(lab)
    assert [alert["task"] for alert in new_alerts("alerting") if alert["run"] == run.run_id] == ["once"]


def test_a_retry_that_succeeds_raises_no_alert(lab, new_alerts):
    lab.seed("green", "2022-02", rows=5000)
    with lab.fail("green_daily", "validate") as fault:
        assert lab.trigger("green_daily", "2022-02-08")
    assert fault.fired
    assert new_alerts("green_daily") == []


@pytest.mark.slow
def test_the_webhook_gets_the_alert_and_its_refusal_loses_nothing(lab, make, new_alerts):
    lab.cluster.configure({"LAB_ALERT_WEBHOOK": "http://source:8000/my-hook"})
    try:
        lab.up()
        with lab.fail("alerting", "once"):
            lab.trigger("alerting")
        eventually(lambda: '"POST /my-hook' in make("logs", SERVICE="source").stdout)
        assert len(new_alerts("alerting")) == 1
        assert "my-hook" not in make("logs", DAG="alerting").stdout
    finally:
        lab.cluster.configure({"LAB_ALERT_WEBHOOK": ""})
        lab.up()
