"""Everyday work: a project's own tests, doctor with the lab down, an editor's debugger, and what trigger tells."""

import json
import socket
import threading
from contextlib import closing

import pytest

from airflow_lab.airflow.api import dag_path
from airflow_lab.errors import LabError
from airflow_lab.project.settings import free_port
from driving import run, start

DAGS = """
import pendulum
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, BaseHook, CronPartitionTimetable, task

@task
def double(number, ti=None):
    ti.xcom_push("given", number)
    return 2 * number

@task
def connect():
    BaseHook.get_connection("orders_postgres")

@task
def answer():
    secret = 6 * 7
    return secret  # stop here

with DAG("everyday_source"):
    double.expand(number=[1, 2])
    TriggerDagRunOperator(task_id="call", trigger_dag_id="everyday_paused", outlets=[Asset("everyday")])
with DAG("everyday_paused", schedule=[Asset("everyday")]):
    answer()
with DAG("everyday_failing", schedule=[Asset("everyday")]):
    connect()
with DAG("everyday_waiting"):
    ApprovalOperator(task_id="ask", subject="Ship it?")
    ExternalTaskSensor(task_id="sense", external_dag_id="everyday_paused", mode="reschedule", poke_interval=600)
    TriggerDagRunOperator(task_id="call", trigger_dag_id="everyday_paused", wait_for_completion=True, deferrable=True)
    ApprovalOperator.partial(task_id="each").expand(subject=["a", "b"])
with DAG("everyday_partitioned", schedule=CronPartitionTimetable("0 0 * * *", timezone="UTC"),
         start_date=pendulum.datetime(2024, 1, 1)):
    answer()
"""
OWN_TESTS = """
import os, pathlib, socket
from airflow.models import DagBag

def test_dags():
    bag = DagBag(include_examples=False)
    assert (bag.import_errors, bag.get_dag("hello").task_ids) == ({}, ["say"])

def test_surroundings():
    assert os.environ["SHARED"] == "yes"
    assert "hunter2" not in str(os.environ)
    assert not {".env", ".lab"} & {*os.listdir()}
    assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
    assert pathlib.Path("/events/a.txt").read_text() == "event"
    pathlib.Path("/usr/local/airflow/include/left.txt").write_text("behind")

def test_that_needs_the_cluster(lab):
    pass

def test_that_fails():
    assert False
"""
HELLO = """
from airflow.sdk import DAG, Variable, task
from include.words import WORD
import neighbour
with DAG("hello", description=Variable.get("declared")):
    task(task_id="say", queue="he" + "avy")(lambda: WORD)()
"""


@pytest.fixture
def stopped(tmp_path):
    """A project whose lab has never been started."""
    run(tmp_path, "airflow-lab", "init", "--empty")
    files = {
        "lab.toml": 'folders = ["include", "events:/events"]\nobjects = "variables.json"\n[env]\nSHARED = "yes"\n',
        ".env": "TOKEN=hunter2\nAIRFLOW__CORE__EXECUTOR=LocalExecutor\n",
        "variables.json": '{"declared": "x"}',
        "include/words.py": "WORD = 'hi'\n",
        "events/a.txt": "event",
        "dags/hello.py": HELLO,
        "dags/neighbour.py": "",
        "tests/test_own.py": OWN_TESTS,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture(scope="module")
def dags(lab):
    path = lab.project.dags / "everyday.py"
    path.write_text(DAGS)
    lab.refresh("everyday_source")
    lab.api.set_paused("everyday_paused", True)
    yield path
    path.unlink()
    lab.metadata.rows("DELETE FROM dag_run WHERE dag_id ~ '^everyday_'")
    lab.metadata.rows("DELETE FROM asset_event WHERE source_dag_id ~ '^everyday_'")
    for row in lab.metadata.rows("SELECT dag_id FROM dag WHERE dag_id ~ '^everyday_'"):
        lab.api.call("DELETE", dag_path(row["dag_id"]))


def contents(folder):
    return {path for path in folder.rglob("*") if ".lab" not in path.parts}


def test_a_projects_own_tests_run_in_the_image_and_leave_nothing(stopped):
    before = contents(stopped)
    result = run(stopped, "airflow-lab", "pytest", "--args", "-q", ok=False)
    assert (result.returncode, "1 failed, 2 passed, 1 skipped" in result.stdout) == (1, True), result.text
    assert contents(stopped) == before


def test_doctor_finds_import_errors_with_the_lab_down_and_blames_no_file_for_the_missing_lab(stopped):
    needs = {
        "broken": "1 / 0",
        "variable": "Variable.get('made_in_the_ui')",
        "old_variable": "from airflow.models import Variable; Variable.get('made_in_the_ui')",
        "connection": "BaseHook.get_connection('private')",
        "secret": "os.getenv('TOKEN').strip()",
    }
    for name, line in needs.items():
        (stopped / f"dags/{name}.py").write_text(f"import os\nfrom airflow.sdk import DAG, BaseHook, Variable\n{line}")
    result = run(stopped, "airflow-lab", "doctor", "--format", "json", ok=False)
    broken, queue = (text for text in json.loads(result.stdout) if not text.startswith("dags/old_variable.py:"))
    assert broken.startswith("dags/broken.py does not import")
    assert "ZeroDivisionError" in broken
    assert 'queues = ["heavy"]' in queue
    for name in needs.keys() - {"broken"}:
        assert f"dags/{name}.py was not examined to its end" in result.stderr
    assert "AIRFLOW__CORE__EXECUTOR is set aside" in result.stderr


def test_tasks_show_their_xcoms_and_downstream_runs_their_results(lab, dags):
    lab.api.set_paused("everyday_failing", False)
    outcome = lab.trigger("everyday_source")
    assert outcome.task("double[1]").xcoms == {"given": 2, "return_value": 4}
    found = lab.downstream(outcome)
    assert {(one.dag_id, one.asset, one.state, one.is_paused) for one in found} == {
        ("everyday_failing", "everyday", "failed", False),
        ("everyday_paused", None, "queued", True),
        ("everyday_paused", "everyday", None, True),
    }
    failed = lab.wait("everyday_failing", [found[0].run_id])
    assert 'under [stand_ins] in lab.toml: orders_postgres = "postgres"' in failed.error

    lab.api.call("DELETE", dag_path("everyday_source", "dagRuns", outcome.runs[0].run_id))
    with pytest.raises(LabError, match="has been deleted"):
        _ = outcome.task("double[0]").xcoms


def test_a_partitioned_timetable_is_refused_by_name(lab, dags):
    for ask in (lab.trigger, lab.backfill):
        with pytest.raises(LabError, match="partitioned timetable, CronPartitionTimetable"):
            ask("everyday_partitioned", "2024-01-15")


@pytest.mark.slow
def test_trigger_names_the_person_and_the_paused_dag_that_it_waits_for(lab, dags):
    wanted = {
        "ask waits for a person to answer 'Ship it?'": "/tasks/ask/required_actions",
        "sense waits for the DAG everyday_paused, which is paused": "--dag everyday_paused --date 2024-01-15",
        "call waits for the DAG everyday_paused, which is paused": "/dags/everyday_paused",
        "everyday_waiting: 0 of 1 done": "each 0 of 2 done",
    }
    with start(lab.project.root, "trigger", "--dag", "everyday_waiting", "--date", "2024-01-15") as process:
        # Ends the reading if something is never said.
        deadline = threading.Timer(60, process.kill)
        deadline.start()
        said = []
        for line in process.stdout:
            said.append(line)
            wanted = {head: rest for head, rest in wanted.items() if not (line.startswith(head) and rest in line)}
            if not wanted:
                process.kill()
        deadline.cancel()
    assert not wanted, said


class Editor:
    """As much of the Debug Adapter Protocol as stopping at a breakpoint takes."""

    def __init__(self, host, port):
        self.socket = socket.create_connection((host, port), timeout=60)
        self.stream, self.sent = self.socket.makefile("rb"), 0

    def close(self):
        self.stream.close()
        self.socket.close()

    def send(self, command, **arguments):
        self.sent += 1
        body = json.dumps({"seq": self.sent, "type": "request", "command": command, "arguments": arguments}).encode()
        self.socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def until(self, **wanted):
        while True:
            length = int(self.stream.readline().split(b":")[1])
            message = json.loads(self.stream.read(length + 2))
            if wanted.items() <= message.items():
                return message.get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.until(request_seq=self.sent)


@pytest.mark.slow
def test_an_editor_attaches_with_the_printed_configuration_and_stops_at_a_breakpoint(lab, dags):
    line = next(number for number, text in enumerate(DAGS.splitlines(), 1) if "stop here" in text)
    with start(lab.project.root, "debug", "--dag", "everyday_paused", "--listen", str(free_port(25678))) as process:
        try:
            said = ""
            while "Waiting for a debugger" not in said:
                said += (more := process.stdout.readline())
                assert more, said
            launch = json.loads(said[said.index("{") : said.rindex("}") + 1])
            with closing(Editor(**launch["connect"])) as editor:
                editor.ask("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True)
                editor.send("attach", **launch)
                editor.until(event="initialized")
                editor.ask("setBreakpoints", source={"path": str(dags)}, breakpoints=[{"line": line}])
                editor.send("configurationDone")
                thread = editor.until(event="stopped")["threadId"]
                frame = editor.ask("stackTrace", threadId=thread)["stackFrames"][0]
                assert (frame["source"]["path"], frame["line"]) == (str(dags), line)
                assert editor.ask("evaluate", expression="secret", frameId=frame["id"])["result"] == "42"
                editor.send("continue", threadId=thread)
                assert "Succeeded." in process.stdout.read()
            assert process.wait(30) == 0
        finally:
            process.terminate()
