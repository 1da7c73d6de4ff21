"""What a sandbox does with a task that reaches out. The only real host here is a container of the tests' own."""

import json
import secrets
import shutil
from contextlib import contextmanager

import pytest

from airflow_lab.cluster import engine, starting
from driving import eventually

SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"tea": 3}')
    do_POST = do_GET
server = http.server.HTTPServer(("", 80), Handler)
print("listening", flush=True)
server.serve_forever()
"""


@contextmanager
def outside(lab):
    """A web server that the lab's gateway can reach as outside.test. Gives the requests that it has received."""
    network, image = f"{lab.cluster.identity.project}_outside", starting.ensure_images(lab.cluster).core
    options = ("--detach", "--network", network, "--network-alias", "outside.test")
    server = engine.docker("run", *options, image, "python3", "-c", SERVER).strip()
    try:
        eventually(lambda: "listening" in engine.docker("logs", server))
        yield lambda: [line.split('"')[1].split()[:2] for line in engine.run("logs", server).stderr.splitlines()]
    finally:
        engine.docker("rm", "--force", server)


@pytest.fixture
def drills_lab(lab):
    """The sandbox that all drills of this test run share."""
    if not lab.drills.ground:
        lab.drill("needs_spark", only="rerun")
    return lab.drills.ground.lab


@pytest.fixture
def replies(lab):
    """The name of a folder in the project, which goes away with the test."""
    name = f".lab/replies-{secrets.token_hex(4)}"
    yield name
    shutil.rmtree(lab.project.user_folder / name, ignore_errors=True)


@pytest.fixture
def shop(lab, declare, replies):
    """shop.test answers that it has no invoices."""
    (lab.project.user_folder / replies).mkdir(parents=True)
    (lab.project.user_folder / replies / "invoices.json").write_text("[]")
    declare(hosts={"shop.test": {"replies": replies}})


@pytest.fixture
def my_key(lab):
    return lab.cluster.settings.values["MY_KEY"]


def test_a_test_sees_the_calls_which_are_sent_only_where_it_opens_the_host(lab, blank):
    with outside(lab) as received:
        assert lab.trigger("sends_invoice", "2024-01-15")
        assert [(call.method, call.url, call.json(), call.task) for call in lab.calls] == [
            ("POST", "http://outside.test/invoices", {"day": "2024-01-15"}, "send")
        ]
        assert received() == []
        with lab.open("outside.test:80"):
            assert lab.trigger("sends_invoice", "2024-01-16")
        assert received() == [["POST", "/invoices"]]


def test_a_failed_tests_report_says_what_the_sandbox_stopped(lab, blank):
    assert not lab.trigger("reads_api", "2024-01-15")
    assert '[hosts."outside.test"]' in dict(lab.report_sections())["What the sandbox stopped"]


def test_no_schedule_starts_a_run(lab):
    assert lab.refresh("starts_itself").is_paused
    assert lab.metadata.rows("SELECT 1 FROM dag_run WHERE dag_id = 'starts_itself'") == []


def test_a_repeated_post_fails_the_drill_and_the_real_host_receives_nothing(lab, drills_lab):
    with outside(drills_lab) as received:
        report = lab.drill("sends_invoice", only="crash-after")
        assert received() == []
    (trial,) = report.dags[0].trials
    assert (trial.verdict, trial.findings) == ("FAIL", ["calls to outside.test has 1 extra row(s)"])
    assert "Idempotency-Key" in trial.cause


def test_what_a_task_could_not_reach_is_named_although_it_swallowed_the_error(lab):
    report = lab.drill("swallows_a_blocked_write", only="rerun")
    assert report.verdict == "INCONCLUSIVE"
    assert "write tried to reach postgres:5432" in report.summary


@pytest.mark.slow
def test_a_read_is_recorded_once_without_its_secret_and_then_drilled_offline(lab, drills_lab, declare, replies, my_key):
    unanswered = lab.drill("reads_api", date="2024-01-15", only="rerun")
    assert unanswered.verdict == "INCONCLUSIVE"
    assert 'replies = "tests/replies/outside.test"' in unanswered.dags[0].trials[0].note
    declare(hosts={"outside.test": {"replies": replies}})
    with outside(drills_lab) as received:
        recorded = lab.drill("reads_api", date="2024-01-15", only="rerun", record=True)
        assert received() == [["GET", f"/prices?day=2024-01-15&api_key={my_key}"]]
    assert recorded
    saved = "".join((lab.project.user_folder / name).read_text() for name in recorded.dags[0].recorded)
    assert "tea" in saved
    assert my_key not in saved
    assert lab.drill("reads_api", date="2024-01-15", only="crash-after")


@pytest.mark.slow
def test_secrets_are_masked_in_the_report_its_rows_and_its_logs(lab, my_key):
    report = lab.drill("leaks_secrets", only="rerun")
    kept = repr(report) + "".join(path.read_text() for path in report.folder.rglob("*") if path.is_file())
    assert "Connecting with postgresql://warehouse:***@" in kept
    assert "***" in json.dumps(report.as_json()["dags"][0]["trials"][0]["differences"][0]["extra_rows"])
    for secret in (my_key, lab.drills.ground.lab.cluster.settings.warehouse_password):
        assert secret not in kept


@pytest.mark.slow
def test_an_open_host_is_reached_in_every_trial_and_is_not_judged(lab, drills_lab, declare):
    declare(drills={"reads_api": {"open": ["outside.test:80"]}})
    with outside(drills_lab) as received:
        report = lab.drill("reads_api", only="rerun")
        assert len(received()) == 4
    assert report
    assert "whatever was sent to outside.test:80 (open)" in report.dags[0].not_judged


@pytest.mark.slow
def test_a_late_read_of_another_period_fails_although_the_reply_is_the_same(lab, shop):
    (trial,) = lab.drill("asks_about_today", only="late-rerun").dags[0].trials
    assert trial.verdict == "FAIL"
    assert "asked about another period" in trial.error
    assert "depends on the clock" in trial.cause


@pytest.mark.slow
def test_a_task_that_runs_only_after_a_failure_sends_notices(lab):
    report = lab.drill("raises_alarms", only="crash-after")
    assert report
    assert report.dags[0].notices == ["1 to pager.test"]


@pytest.mark.slow
def test_a_repeat_after_a_saved_reply_cannot_be_judged(lab, shop):
    report = lab.drill("asks_then_sends", only="rerun")
    assert report.verdict == "INCONCLUSIVE"
    assert "Saved replies do not change" in report.summary


@pytest.mark.slow
def test_notices_are_waited_for_and_reported_and_fail_nothing(lab):
    report = lab.drill("sends_notices", only="rerun")
    assert report
    assert report.dags[0].notices == ["2 to pager.test", "4 to pager.test"]


@pytest.mark.slow
def test_a_stubbed_task_lets_the_rest_be_drilled(lab, declare):
    declare(drills={"needs_spark": {"stub": ["spark"], "without": ["rerun"]}})
    (dag,) = lab.drill("needs_spark", only="rerun,crash-after").dags
    assert [(trial.fault, trial.verdict) for trial in dag.trials] == [("write killed", "PASS")]
    assert {"the task spark (stubbed)", "the scenario rerun (declared)"} <= set(dag.not_judged)


@pytest.mark.slow
def test_a_service_starts_afresh_after_it_was_written_to_and_a_put_may_repeat(lab, drills_lab):
    before = drills_lab.cluster.running("source").id
    report = lab.drill("calls_the_source", only="rerun")
    assert report
    assert report.dags[0].changed == ["calls to source:8000"]
    assert drills_lab.cluster.running("source").id != before
