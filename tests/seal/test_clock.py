"""The shifted clock, in a single container that is set up as a sandbox's worker is."""

import json
import subprocess
from pathlib import Path

import pytest

from airflow_lab.sandbox import clock

SCRIPTS = Path(__file__).parents[2] / "scripts"
WORKER = {name: value.replace("$$", "$") for name, value in clock.WORKER.items()}

TASK = """
import asyncio, json, multiprocessing, select, socket, ssl, subprocess, threading, time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import billiard, duckdb
from airflow.sdk.execution_time import comms
from airflow.sdk.serde import deserialize, serialize
from lab_runtime import clock, writes

real = datetime.now(UTC)
shared = Path("/tmp/shared")
(shared / "writes/journal").mkdir(parents=True)
(shared / "writes/switch").write_text("on")
def ahead(seconds): return round((float(seconds) - real.timestamp()) / 86400)
def output(*command, **options): return subprocess.check_output(command, **options)

sent = []
def supervisor(self, msg):
    sent.append(msg)
    return comms.TaskRescheduleStartDate(start_date=real)
comms.CommsDecoder.send = supervisor
def send(msg): return comms.CommsDecoder.send(None, msg)

def handshake():
    output(*"openssl req -x509 -newkey ed25519 -nodes -subj /CN=lab -keyout /tmp/key -out /tmp/cert -quiet".split())
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain("/tmp/cert", "/tmp/key")
    ours, theirs = socket.socketpair()
    threading.Thread(target=lambda: server.wrap_socket(theirs, server_side=True).sendall(b"1")).start()
    assert ssl.create_default_context(cafile="/tmp/cert").wrap_socket(ours, server_hostname="lab").recv(1) == b"1"

def seconds(wait):
    started = time.monotonic()
    wait()
    return time.monotonic() - started

def task():
    clock.shift_if_asked(shared)
    unasked = ahead(time.time())
    (shared / "clock").write_text("35")
    clock.shift_if_asked(shared)
    clock.shift_if_asked(shared)
    now = datetime.now(UTC)
    with writes.watch("dag", "task", -1, 1, "run", shared):
        send(comms.PutVariable(key="cursor", value="1", description=None))
    send(comms.SucceedTask(end_date=now))
    send(comms.RescheduleTask(end_date=now, reschedule_date=now + timedelta(days=1)))
    send(comms.DeferTask(classpath="", next_method="", trigger_kwargs=serialize({"moment": now})))
    first_poke = send(comms.TriggerDagRun(dag_id="a", run_id="b", logical_date=real - timedelta(days=3))).start_date
    (journal,) = (shared / "writes/journal").iterdir()
    handshake()
    return {
        "unasked": unasked,
        "seen": {
            "python": ahead(now.timestamp()),
            "duckdb": ahead(duckdb.sql("SELECT max(epoch(now())) FROM range(1000000)").fetchall()[0][0]),
            "child": ahead(output("date", "+%s")),
            "child with its own environment": ahead(output("/bin/date", "+%s", env={})),
            "sensor's first poke": ahead(first_poke.timestamp()),
        },
        "stored": {
            "journal": ahead(json.loads(journal.read_text())["time"]),
            "end": ahead(sent[1].end_date.timestamp()),
            "next poke": ahead(sent[2].reschedule_date.timestamp()),
            "trigger": ahead(deserialize(sent[3].trigger_kwargs["moment"]).timestamp()),
            "past date": ahead(sent[4].logical_date.timestamp()),
        },
        "waits": {
            "sleep": seconds(lambda: time.sleep(0.1)),
            "event": seconds(lambda: threading.Event().wait(0.1)),
            "select": seconds(lambda: select.select([], [], [], 0.1)),
            "asyncio": seconds(lambda: asyncio.run(asyncio.sleep(0.1))),
            "semaphore": seconds(lambda: multiprocessing.Semaphore(0).acquire(timeout=0.1)),
            "child": seconds(lambda: output("sleep", "0.1", timeout=5)),
        },
    }

# Celery's own way to fork.
ours, theirs = billiard.Pipe()
billiard.Process(target=lambda: theirs.send(task())).start()
theirs.close()
print(json.dumps(ours.recv() | {"supervisor": ahead(time.time())}))
"""


def in_container(image, user, environment, command, text):
    options = ["--rm", "--init", "-i", "--network=none", "--security-opt=no-new-privileges", f"--user={user}"]
    options += [f"--volume={SCRIPTS}:/scripts:ro", "--env=PYTHONPATH=/scripts", "--env=HOME=/tmp", "--env=USER=airflow"]
    options += [f"--env={name}={value}" for name, value in environment.items()]
    # The time limit is inside, so that a hang leaves no container behind.
    command = ["docker", "run", *options, image, "timeout", "--signal=KILL", "60", *command]
    return subprocess.run(command, input=text, capture_output=True, text=True)


@pytest.fixture(scope="module")
def task(image):
    result = in_container(image, 50000, WORKER, ["python", "-"], TASK)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_the_task_and_its_children_see_the_later_day(task):
    assert task["seen"] == dict.fromkeys(task["seen"], 35)


def test_the_clock_stays_unless_asked_and_in_the_supervisor(task):
    assert (task["unasked"], task["supervisor"]) == (0, 0)


def test_airflow_is_told_real_dates(task):
    assert task["stored"] == {"journal": 0, "end": 0, "next poke": 1, "trigger": 0, "past date": -3}


def test_timed_waits_take_their_usual_time(task):
    assert {name: seconds for name, seconds in task["waits"].items() if not 0.09 < seconds < 3} == {}


def test_a_worker_that_cannot_shift_says_so(image):
    code = "from lab_runtime.clock import *; Path('/tmp/clock').write_text('35'); shift_if_asked(Path('/tmp'))"
    assert "has not preloaded libfaketime" in in_container(image, 50000, {}, ["python", "-"], code).stderr
