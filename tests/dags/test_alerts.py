import http.server
import json
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

from pipelines import alerts

RUN = SimpleNamespace(dag_id="d", run_id="r", start_date=datetime(2024, 1, 1, tzinfo=UTC))


def logged(data):
    return [json.loads(line) for line in (data / "alerts.jsonl").read_text().splitlines()]


def test_a_failure_reported_by_the_task_and_by_the_run_is_one_alert_in_either_order(data):
    for task, attempts in {"a": (3, None), "b": (None, 3)}.items():
        for attempt in attempts:
            alerts.record(RUN, task, "boom", "link", attempt)
    assert [alert["task"] for alert in logged(data)] == ["a", "b"]


def test_failing_again_after_a_clear_is_a_new_alert(data):
    for attempt in (3, 6):
        alerts.record(RUN, "a", "boom", "link", attempt)
    assert len(logged(data)) == 2


def test_the_webhook_gets_the_alert_and_a_dead_one_harms_nothing(data, monkeypatch):
    received = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        monkeypatch.setenv("LAB_ALERT_WEBHOOK", f"http://127.0.0.1:{server.server_port}/hook")
        threading.Thread(target=server.handle_request, daemon=True).start()
        alerts.record(RUN, "a", "boom", "link", 1)
    alerts.record(RUN, "b", "boom", "link", 1)
    assert received == logged(data)[:1]
    assert len(logged(data)) == 2


def test_secrets_in_an_error_are_masked(data):
    from airflow.sdk._shared.secrets_masker import mask_secret

    mask_secret("hunter2hunter2")
    ti = SimpleNamespace(task_id="a", map_index=-1, log_url="link", try_number=1)
    alerts.task_failed({"ti": ti, "dag_run": RUN, "exception": ValueError("bad password hunter2hunter2")})
    assert logged(data)[0]["error"] == "ValueError: bad password ***"
