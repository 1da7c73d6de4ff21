"""The seal and its gateway, in a small Compose project without Airflow.

The container `real` stands for the world outside: it is on the gateway's other network, under `.test` names,
and it is the only name server that the gateway's Docker resolver may ask.
"""

import json
import socket
import subprocess
import textwrap
import uuid
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from airflow_lab.cluster import compose, engine
from airflow_lab.project.access import container_user
from airflow_lab.sandbox.gateway import Caller, Gateway, GatewayLost, Host, Kind, Policy
from airflow_lab.sandbox.seal import CONTROL_PORT, RUNTIME, Forward, free_subnet, seal
from airflow_lab.waiting import wait_until

SCRIPTS = Path(__file__).parents[2] / "scripts"

# Prints each request and lookup that it gets.
SERVER = """
import http.server, socket, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        print(self.command, self.path, flush=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"from the server " + body)
    do_POST = do_GET
    def log_message(self, *_): pass
def lookups():
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("", 53))
    while True:
        packet, client = server.recvfrom(512)
        print("LOOKUP", packet[12:], flush=True)
        server.sendto(packet[:2] + bytes([0x81, 0x83]) + packet[4:], client)
threading.Thread(target=lookups).start()
http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
"""
WORKER = "import signal; from lab_runtime import callers; callers.start(); signal.pause()"
# As Airflow leaves a task's process: hidden from its neighbours.
TASK = """
import ctypes, os, socket, subprocess, time
from lab_runtime import callers
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
callers.mark_task("billing", "send", 3, 2)
"""
THE_TASK = Caller("worker", "billing", "send", 3, 2)


@dataclass
class Sandbox:
    folder: Path
    project: str
    gateway: Gateway
    port: int
    real_address: str
    seal_arguments: dict

    def compose(self, *arguments):
        files = [word for name in ("base", "seal", "subnet") for word in ("-f", str(self.folder / f"{name}.json"))]
        result = subprocess.run(
            [*compose.program(), *files, "-p", self.project, *arguments], capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, result.stderr

    def container(self, service):
        return next(each for each in engine.containers(self.project) if each.service == service)

    def task(self, code):
        return engine.docker("exec", self.container("worker").id, "python", "-c", TASK + textwrap.dedent(code)).strip()

    def watch(self, policy):
        """Gives a function that lists the events from now on."""
        self.gateway.set_policy(policy)
        mark = self.gateway.mark()
        return lambda: self.gateway.events_since(mark)

    def outside_saw(self):
        return self.container("real").log(1000)


@pytest.fixture(scope="module")
def sandbox(image, tmp_path_factory):
    folder, project = tmp_path_factory.mktemp("sandbox"), f"seal-test-{uuid.uuid4().hex[:8]}"
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    arguments = {
        "services": ["worker", "jobs"],
        "direct": {"worker": "worker", "store.test": "jobs", "absent": "absent"},
        "image": image,
        "runtime": SCRIPTS,
        "user": container_user(),
        "forwards": [Forward(port, "jobs", 8000)],
    }
    document, outside = seal(folder, **arguments), free_subnet(project)
    common = {"image": image, "stop_signal": "SIGKILL"}
    server = common | {"command": ["python", "-c", SERVER]}
    real = {"ipv4_address": str(outside[200]), "aliases": ["real.test"]}
    base = {
        "services": {
            "worker": common
            | {
                "command": ["python", "-c", WORKER],
                "user": container_user(),
                "environment": {"PYTHONPATH": RUNTIME, "AWS_ACCESS_KEY_ID": "the-project-s"},
                "volumes": [f"{SCRIPTS}:{RUNTIME}:ro"],
            },
            "jobs": server,
            "real": server | {"networks": {"outside": real}},
            "gateway": {"dns": [str(outside[200])]},
        },
    }
    (folder / "subnet.json").write_text(
        json.dumps({"services": {}, "networks": {"outside": {"ipam": {"config": [{"subnet": str(outside)}]}}}})
    )
    (folder / "base.json").write_text(json.dumps(base))
    (folder / "seal.json").write_text(json.dumps(document))
    box = Sandbox(folder, project, Gateway(folder), port, str(outside[200]), arguments)
    try:
        box.compose("up", "-d")
        box.gateway.wait_until_ready()
        assert wait_until(lambda: forwarded(box), seconds=20)
        yield box
    finally:
        engine.remove_project(project)


def forwarded(sandbox):
    try:
        return httpx.get(f"http://127.0.0.1:{sandbox.port}/", trust_env=False).text
    except httpx.TransportError:
        return None


def test_https_is_answered_for_every_client_and_traced_to_its_task(sandbox, tmp_path):
    (tmp_path / "orders.json").write_text("[1]")
    events = sandbox.watch(Policy((Host("api.test", replies=tmp_path),)))
    said = sandbox.task("""
        import certifi, requests, ssl, urllib.request
        session = requests.Session()
        print(session.get("https://api.test/orders").json(), flush=True)
        insists = ssl.create_default_context(cafile=certifi.where())
        print(urllib.request.urlopen("https://api.test/orders", context=insists).status, flush=True)
        subprocess.run(["sh", "-c", "curl -sS -d paid https://api.test/pay; echo"], env={}, start_new_session=True)
        with callers.in_callback():
            session.post("https://api.test/notice")
    """)
    assert said.split() == ["[1]", "200", "{}"]
    assert [(event.kind, event.url, event.caller) for event in events()] == [
        (Kind.REPLAYED, "https://api.test/orders", THE_TASK),
        (Kind.REPLAYED, "https://api.test/orders", THE_TASK),
        (Kind.WRITE, "https://api.test/pay", THE_TASK),
        (Kind.WRITE, "https://api.test/notice", Caller("worker", "billing", "send", 3, 2, in_callback=True)),
    ]


def test_other_ports_and_protocols_are_refused_and_named_but_a_lookup_is_not(sandbox):
    events = sandbox.watch(Policy((Host("other.test", 8000),)))
    said = sandbox.task("""
        socket.gethostbyname("only-looked-up.test")
        print(socket.socket().connect_ex(("db.test", 5432)) != 0)
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("statsd.test", 8125))
        print(socket.create_connection(("real.test", 8000)).recv(1))
    """)
    assert said.split() == ["True", "b''"]
    assert sorted((event.kind, event.host, event.port, event.detail, event.caller) for event in events()) == [
        (Kind.BLOCKED, "db.test", 5432, "TCP", THE_TASK),
        (Kind.BLOCKED, "real.test", 8000, "TCP", THE_TASK),
        (Kind.BLOCKED, "statsd.test", 8125, "UDP", THE_TASK),
    ]


def test_a_bare_address_fails_soon_and_is_named_where_the_engine_allows(sandbox):
    events = sandbox.watch(Policy())
    said = sandbox.task(f"""
        start = time.monotonic()
        print(socket.socket().connect_ex(("{sandbox.real_address}", 8000)) != 0, time.monotonic() - start < 10)
    """)
    assert said == "True True"
    expected = [(Kind.BLOCKED, sandbox.real_address, 8000, THE_TASK)] if sandbox.gateway.sees_bare_addresses() else []
    assert [(event.kind, event.host, event.port, event.caller) for event in events()] == expected


def test_the_sandbox_s_own_names_lead_straight_to_their_containers(sandbox):
    events = sandbox.watch(Policy())
    said = sandbox.task(f"""
        print(socket.gethostbyname("store.test") == socket.gethostbyname("{sandbox.container("jobs").hostname}"))
        socket.create_connection(("store.test", 8000))
        try:
            socket.gethostbyname("absent")
        except socket.gaierror:
            print("down")
        print(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    """)
    assert said.split() == ["True", "down", "the-project-s", "sandbox-has-no-key"]
    assert events() == []


def test_a_service_gets_its_calls(sandbox):
    events = sandbox.watch(Policy((Host("jobs", 8000, service="jobs"),)))
    said = sandbox.task("subprocess.run('curl -sS -d job http://jobs:8000/run'.split())")
    assert said == "from the server job"
    assert [(event.kind, event.body) for event in events()] == [(Kind.SERVICE_WRITE, "job")]


def test_nothing_reaches_the_outside_not_even_a_lookup(sandbox):
    before = sandbox.outside_saw()
    sandbox.watch(Policy((Host("real.test", 8000),)))
    sandbox.task("""
        subprocess.run("curl -sS -d x http://real.test:8000/write http://nodots/".split())
        subprocess.run("curl -sS http://real.test:8000/read http://unknown.test/ http://absent/".split())
    """)
    assert sandbox.outside_saw() == before


def test_the_name_of_an_open_host_is_looked_up_outside(sandbox):
    sandbox.watch(Policy(open=(("replica.test", 5432),)))
    sandbox.task("socket.create_connection(('replica.test', 5432)).recv(1)")
    assert "replica" in sandbox.outside_saw()


def test_the_ports_for_the_host_are_closed_to_the_sandbox(sandbox):
    events = sandbox.watch(Policy())
    assert sandbox.task(f"print(socket.create_connection(('gateway', {CONTROL_PORT})).recv(1))") == "b''"
    assert [event.kind for event in events()] == [Kind.BLOCKED]


def test_an_open_host_is_reached_until_the_policy_changes(sandbox):
    call = "subprocess.run('curl -sS -d x http://real.test:8000/opened'.split())"
    events = sandbox.watch(Policy(open=(("real.test", 8000),)))
    assert sandbox.task(call) == "from the server x"
    sandbox.gateway.set_policy(Policy())
    assert sandbox.task(call) == ""
    assert [(event.kind, event.caller) for event in events()] == [(Kind.OPEN, THE_TASK), (Kind.BLOCKED, THE_TASK)]
    assert sandbox.outside_saw().count("POST /opened") == 1


def test_a_read_is_recorded_once_and_replayed_from_the_project(sandbox, tmp_path):
    hosts = (Host("real.test", 8000, replies=tmp_path / "api"),)
    call = "subprocess.run(['curl', '-sS', *['http://real.test:8000/recorded'] * 2])"
    events = sandbox.watch(Policy(hosts, recording=True))
    recorded = sandbox.task(call)
    sandbox.gateway.set_policy(Policy(hosts))
    saved = sandbox.gateway.save_recordings()
    assert sandbox.task(call) == recorded == "from the server from the server"
    assert saved == sorted((tmp_path / "api/_recorded").iterdir())
    assert [event.kind for event in events()] == [Kind.RECORDED, *[Kind.REPLAYED] * 3]
    assert sandbox.outside_saw().count("GET /recorded") == 1


def test_a_task_counts_as_alive_until_its_process_ends(sandbox):
    assert not sandbox.gateway.tasks_alive()
    command = ["docker", "exec", "-i", sandbox.container("worker").id, "python", "-c", TASK + "os.read(0, 1)"]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        assert wait_until(sandbox.gateway.tasks_alive, seconds=10)
    assert not sandbox.gateway.tasks_alive()


def test_the_gateway_keeps_no_privilege(sandbox):
    status = engine.docker("exec", sandbox.container("gateway").id, "cat", "/proc/1/status")
    fields = {name: value.split() for name, _, value in (line.partition(":") for line in status.splitlines())}
    assert set(fields["Uid"]) == {container_user().partition(":")[0]}
    assert int(fields["CapPrm"][0], 16) == 0


def test_sealing_again_changes_nothing(sandbox):
    assert seal(sandbox.folder, **sandbox.seal_arguments) == json.loads((sandbox.folder / "seal.json").read_text())
    before = [each.id for each in engine.containers(sandbox.project)]
    sandbox.compose("up", "-d")
    assert [each.id for each in engine.containers(sandbox.project)] == before


def test_a_forward_closes_while_its_service_is_down_and_then_works_again(sandbox):
    jobs, lookups = sandbox.container("jobs").id, sandbox.outside_saw().count("LOOKUP")
    engine.docker("stop", jobs)
    with socket.create_connection(("127.0.0.1", sandbox.port), 5) as connection:
        assert connection.recv(1) == b""
    engine.docker("start", jobs)
    assert wait_until(lambda: forwarded(sandbox), seconds=20)
    assert sandbox.outside_saw().count("LOOKUP") == lookups


def test_a_restart_of_the_gateway_is_noticed_and_the_next_mark_restores_the_policy(sandbox):
    events = sandbox.watch(Policy((Host("jobs", 8000, service="jobs"),)))
    engine.docker("restart", sandbox.container("gateway").id)
    sandbox.gateway.wait_until_ready()
    with pytest.raises(GatewayLost, match="restarted"):
        events()
    sandbox.gateway.mark()
    assert sandbox.task("subprocess.run('curl -sS http://jobs:8000/'.split())") == "from the server"
