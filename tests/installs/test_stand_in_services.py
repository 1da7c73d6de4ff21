"""The stand-ins' real servers, in small Compose projects with no Airflow cluster."""

import gzip
import json
import os
import secrets
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, replace

import httpx
import psycopg2
import pytest

from airflow_lab.cluster import compose, engine, images
from airflow_lab.cluster.stand_ins import starting
from airflow_lab.cluster.stand_ins.building import ensure_images
from airflow_lab.cluster.stand_ins.plan import Plan, make_plan
from airflow_lab.errors import LabError
from airflow_lab.project.access import container_user
from airflow_lab.project.config import Config
from airflow_lab.project.stand_ins import check_together, parse
from airflow_lab.reporting import Reporter
from real_data import ROOT

pytestmark = pytest.mark.slow

DATABASES = {
    "like_airflow": "postgres://airflow:airflow@postgres/airflow",
    "like_official": "postgres://postgres:postgres@postgres",
    "taxi": "postgres://root:root@pgdatabase:5433/ny_taxi",
    "first_twin": "postgres://twin:one@first/one",
    "second_twin": "postgres://twin:two@second/two",
    "awkward": "postgres://o'%22%25s;:p'%40$%5C@db.example.com/my%20%22db%22;",
}
OTHERS = {
    "aws_default": "s3://minioadmin:minioadmin@minio:9000",
    "localstack": "s3://localstack",
    "alerts": "mail://smtp.example.com:587",
    "secure": "mail://smtp.example.com:465",
}
# What a sandbox's gateway does for the host's ports.
FORWARDER = """
import asyncio, functools, json, sys
async def copy(reader, writer):
    try:
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
async def forward(target, reader, writer):
    try:
        replies, requests = await asyncio.open_connection(*target)
        await asyncio.gather(copy(reader, requests), copy(replies, writer))
    except OSError:
        writer.close()
async def main():
    for port, target in json.loads(sys.argv[1]).items():
        await asyncio.start_server(functools.partial(forward, target), "0.0.0.0", int(port))
    await asyncio.Event().wait()
asyncio.run(main())
"""
LOG_IN = """
import psycopg, sys
try:
    with psycopg.connect(sys.argv[1]) as db:
        print(*db.execute("SELECT current_user, current_database(), current_setting('is_superuser')").fetchone())
except psycopg.OperationalError as error:
    print(error)
"""


@dataclass
class Project:
    name: str
    file: str
    plan: Plan

    def compose(self, *arguments):
        command = [*compose.program(), "-f", self.file, "-p", self.name, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr

    def container(self, service):
        label = f"label=com.docker.compose.service={service}"
        return engine.docker("ps", "--all", "--quiet", *engine.of_project(self.name), "--filter", label).strip()

    def address(self, service):
        template = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        return engine.docker("inspect", "--format", template, self.container(service)).strip()

    def task(self, code, *arguments):
        """Runs Python where a task would run, and returns what it printed."""
        return engine.docker("exec", self.container("worker"), "python", "-c", code, *arguments).strip()

    def kill_and_start(self, *services):
        ids = [*map(self.container, services)]
        engine.docker("kill", *ids)
        engine.docker("start", *ids)
        starting.prepare(self.plan, seconds=30)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(folder, texts, buckets, *, sealed):
    declared = {name: parse(text) for name, text in texts.items()}
    check_together(declared)
    core = images.ensure(ROOT / "compose", images.Recipe(ROOT, None, None, dbt=False), Reporter()).core
    ports = {service: free_port() for service in Config(stand_ins=texts, buckets=list(buckets)).stand_in_services}
    plan = make_plan(
        declared,
        buckets,
        list(ports),
        password=lambda purpose: secrets.token_hex(64),
        warehouse_url="",
        user=container_user(),
        host_port=ports.__getitem__,
    )
    idle = {"image": core, "command": ["sleep", "600"], "stop_signal": "SIGKILL"}
    built = ensure_images(ROOT / "compose/stand_ins", core, ports, Reporter())
    services = {name: {**service, "image": built[name]} for name, service in plan.services.items()}
    services |= {"worker": idle | plan.airflow_service | {"environment": plan.environment()}}
    networks = {"default": {"internal": sealed}}
    if sealed:
        routes = {port: (service, plan.ports[service]) for service, port in ports.items()}
        networks["outside"] = {}
        services["gateway"] = idle | {
            "command": ["python", "-c", FORWARDER, json.dumps(routes)],
            "networks": [*networks],
            "ports": [f"127.0.0.1:{port}:{port}" for port in routes],
        }
    else:
        services["postgres"] = idle
        for service, port in ports.items():
            services[service] = services[service] | {"ports": [f"127.0.0.1:{port}:{plan.ports[service]}"]}
    file = folder / "compose.json"
    file.write_text(
        json.dumps({"services": services, "volumes": plan.volumes, "networks": networks}).replace("$", "$$")
    )
    project = Project(f"stand-ins-test-{secrets.token_hex(4)}", str(file), plan)
    try:
        project.compose("up", "--detach")
        starting.prepare(plan, seconds=30)
        yield project
    finally:
        engine.remove_project(project.name)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """With published ports, and another service called `postgres`, as in a user's own lab."""
    with running(tmp_path_factory.mktemp("lab"), DATABASES, [], sealed=False) as project:
        yield project


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with running(tmp_path_factory.mktemp("sandbox"), DATABASES | OTHERS, ["raw"], sealed=True) as project:
        yield project


@pytest.fixture
def objects(sandbox, tmp_path_factory):
    """The server is as it was after each test."""
    before = tmp_path_factory.mktemp("before")
    sandbox.plan.objects.save(before)
    yield sandbox.plan.objects
    sandbox.plan.objects.restore(before)


def request(objects, method, path, **options):
    """As a task's own client would, with none of the checks in `Objects`."""
    headers = {"Authorization": objects.secret} | options.pop("headers", {})
    return httpx.request(method, f"http://127.0.0.1:{objects.port}/{path}", headers=headers, trust_env=False, **options)


def contents(objects):
    return {each.url: objects.read(each.url) if each.size else b"" for each in objects.list()}


@pytest.mark.parametrize(
    ("url", "answer"),
    [
        ("airflow:airflow@postgres/airflow", "airflow airflow on"),
        ("postgres:postgres@postgres", "postgres postgres on"),
        ("root:root@pgdatabase:5433/ny_taxi", "root ny_taxi on"),
        ("twin:one@first/one", "twin one on"),
        ("twin:two@second/two", "twin two on"),
        ("root:wrong@pgdatabase:5433/ny_taxi", "password authentication failed"),
    ],
)
def test_hard_coded_logins_work_in_the_cluster(lab, url, answer):
    assert answer in lab.task(LOG_IN, f"postgresql://{url}")


def test_names_and_passwords_stay_text(lab):
    assert lab.task(LOG_IN, lab.plan.environment()["AIRFLOW_CONN_AWKWARD"]) == """o'"%s; my "db"; on"""


def test_hard_coded_logins_do_not_work_from_the_host(lab, sandbox):
    places = [("127.0.0.1", project.plan.databases.own.port) for project in (lab, sandbox)]
    if os.uname().sysname == "Linux":
        places += [(lab.address("databases"), port) for port in (5432, 5433, lab.plan.ports["databases"])]
    for host, port in places:
        for user, password, name in (("root", "root", "ny_taxi"), ("twin", "one", "one")):
            with pytest.raises(psycopg2.OperationalError, match="rejects connection"):
                psycopg2.connect(host=host, port=port, user=user, password=password, dbname=name, connect_timeout=5)


def test_postgres_means_the_declared_server_also_after_it_is_replaced(lab):
    resolve = "import socket; print(*{a[4][0] for _ in range(50) for a in socket.getaddrinfo('postgres', 5432)})"
    taxi = lab.plan.databases.database("ny_taxi")
    taxi.rows("CREATE TABLE kept AS SELECT 7 AS number")
    assert lab.task(resolve) == lab.address("databases")
    # Another container takes the old address, so that a remembered one would be wrong.
    old_address = lab.address("databases")
    engine.docker("rm", "--force", lab.container("databases"))
    lab.compose("up", "--detach", "--no-deps", "--scale", "postgres=2", "postgres")
    lab.compose("up", "--detach", "--no-deps", "databases")
    starting.prepare(lab.plan, seconds=30)
    assert lab.task(resolve) == lab.address("databases"), f"It was at {old_address}."
    lab.compose("up", "--detach", "--force-recreate", "--no-deps", "databases")
    starting.prepare(lab.plan, seconds=30)
    assert lab.task(resolve) == lab.address("databases")
    assert taxi.rows("SELECT * FROM kept") == [{"number": 7}]


def test_a_changed_declaration_sets_the_password_and_drops_nothing(sandbox):
    databases = sandbox.plan.databases
    replace(databases, declared=(parse("postgres://twin:three@first/one"),)).prepare()
    assert sandbox.task(LOG_IN, "postgresql://twin:three@second/two") == "twin two on"
    assert "authentication failed" in sandbox.task(LOG_IN, "postgresql://twin:one@first/one")
    databases.prepare()


def test_files_folders_and_bytes_come_back_as_they_were_put(objects, tmp_path):
    big = os.urandom(20_000_000)
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/big.bin").write_bytes(big)
    (tmp_path / "in/a b+é%20.csv").write_text("1")
    assert objects.put(tmp_path / "in", "s3://raw/day") == ["s3://raw/day/a b+é%20.csv", "s3://raw/day/deep/big.bin"]
    objects.put(b"2", "s3://raw/days.txt")
    assert [(each.key, each.size) for each in objects.list("s3://raw/day/")] == [
        ("day/a b+é%20.csv", 1),
        ("day/deep/big.bin", 20_000_000),
    ]
    assert len(objects.get("s3://raw/day", tmp_path / "out")) == 2
    assert (tmp_path / "out/deep/big.bin").read_bytes() == big
    assert objects.get("s3://raw/days.txt", tmp_path) == [tmp_path / "days.txt"]
    with pytest.raises(LabError, match="no object s3://raw/day\\."):
        objects.read("s3://raw/day")
    with pytest.raises(LabError, match="is a folder"):
        objects.put(b"3", "s3://raw/day")


def test_a_missing_bucket_is_an_error(objects):
    for content in (b"1", bytes(20_000_000)):
        with pytest.raises(LabError, match="no bucket 'rwa'"):
            objects.put(content, "s3://rwa/key")
    with pytest.raises(LabError, match="no bucket 'rwa'"):
        objects.read("s3://rwa/key")
    assert objects.buckets() == ["raw"]


def test_an_upload_that_is_cut_short_leaves_the_old_object(objects):
    objects.put(b"old", "s3://raw/key")
    head = f"PUT /raw/key HTTP/1.1\r\nHost: s3\r\nAuthorization: {objects.secret}\r\nContent-Length: 100\r\n\r\n"
    with socket.create_connection(("127.0.0.1", objects.port), timeout=10) as client:
        client.sendall(f"{head}half".encode())
        client.shutdown(socket.SHUT_WR)
        client.recv(1024)
    assert objects.read("s3://raw/key") == b"old"


def test_creating_a_bucket_again_succeeds_as_on_s3(objects):
    assert request(objects, "PUT", "raw").status_code == 200


def test_any_key_works_in_the_cluster_and_only_the_secret_from_the_host(sandbox, objects):
    # As Java's client uploads: in signed pieces.
    upload = r"""
import httpx
end = b";chunk-signature=" + b"0" * 64 + b"\r\n"
headers = {"Authorization": "AWS4-HMAC-SHA256 Credential=any/20200101/us-east-1/s3/aws4_request",
           "x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "x-amz-decoded-content-length": "2"}
for name, url in enumerate(["minio:9000", "localstack"]):
    httpx.put(f"http://{url}/raw/{name}", content=b"2" + end + b"ok\r\n0" + end + b"\r\n", headers=headers)
"""
    sandbox.task(upload)
    assert contents(objects) == {"s3://raw/0": b"ok", "s3://raw/1": b"ok"}
    if os.uname().sysname == "Linux":
        for method in ("GET", "PUT"):
            direct = httpx.request(method, f"http://{sandbox.address('s3')}:9000/raw/0", trust_env=False)
            assert direct.status_code == 403
    for client, action in ((objects, "list"), (sandbox.plan.mail, "messages"), (sandbox.plan.mail, "clear")):
        with pytest.raises(LabError, match="refused"):
            getattr(replace(client, secret="minioadmin"), action)()


def test_restore_undoes_every_kind_of_change_and_touches_nothing_else(objects, tmp_path):
    saved = {"a": b"1", "a/b": b"2", "full/": b"", "full/x": b"3", "marker/": b"", "none": b"", "same": b"4", "z": b"5"}
    for key, content in saved.items():
        request(objects, "PUT", f"raw/{key}", content=content).raise_for_status()
    packed, headers = gzip.compress(b"6"), {"content-encoding": "gzip", "x-amz-meta-day": "monday"}
    request(objects, "PUT", "raw/packed", content=packed, headers=headers)
    objects.create_buckets(["gone"])
    expected = {f"s3://raw/{key}": content for key, content in (saved | {"packed": packed}).items()}
    assert contents(objects) == expected
    objects.save(tmp_path)

    for path in ("raw/a", "raw/full/", "raw/full/x", "raw/marker/", "raw/z", "raw/packed", "gone"):
        request(objects, "DELETE", path).raise_for_status()
    objects.create_buckets(["new"])
    for url in (
        "s3://new/deep/key",
        "s3://raw/z/now/a/folder",
        "s3://raw/a/b",
        "s3://raw/same/child",
        "s3://raw/none/child",
    ):
        objects.put(b"9", url)
    objects.restore(tmp_path)

    assert contents(objects) == expected
    assert objects.buckets() == ["gone", "raw"]
    assert request(objects, "HEAD", "raw/packed").headers["x-amz-meta-day"] == "monday"
    assert request(objects, "HEAD", "raw/same").status_code == 200
    assert "z/" not in request(objects, "GET", "raw?list-type=2&delimiter=/").text
    request(objects, "PUT", "raw/z", content=b"5", headers={"x-amz-meta-untouched": "yes"})
    objects.restore(tmp_path)
    assert request(objects, "HEAD", "raw/z").headers["x-amz-meta-untouched"] == "yes"


def test_save_fetches_only_what_changed(objects, tmp_path):
    for key in ("same.csv", "changed.csv", "old/gone.csv"):
        objects.put(b"1", f"s3://raw/{key}")
    objects.save(tmp_path)
    inode = (tmp_path / "raw/same.csv").stat().st_ino
    objects.put(b"2", "s3://raw/changed.csv")
    request(objects, "DELETE", "raw/old/gone.csv")
    objects.save(tmp_path)
    assert {path.name: path.read_text() for path in (tmp_path / "raw").iterdir()} == {
        "same.csv": "1",
        "changed.csv": "2",
    }
    assert (tmp_path / "raw/same.csv").stat().st_ino == inode
    with pytest.raises(LabError, match="holds other files"):
        objects.save(tmp_path / "raw")
    with pytest.raises(LabError, match="not a finished copy"):
        objects.restore(tmp_path / "raw")


def test_many_buckets_and_more_objects_than_a_listing_holds(objects, tmp_path):
    objects.create_buckets(f"bucket-{number}" for number in range(10))
    for number in range(10):
        objects.put(b"1", f"s3://bucket-{number}/key")
    for number in range(1100):
        (tmp_path / f"{number} +%é").touch()
    objects.put(tmp_path, "s3://raw/many")
    assert len(objects.list()) == 1110


def test_airflows_hook_and_plain_smtplib_are_caught(sandbox):
    send = """
import smtplib
from airflow.providers.smtp.hooks.smtp import SmtpHook
with SmtpHook() as hook:
    hook.send_email_smtp(to="a@example.com", bcc="b@example.com", subject="Größe", html_content="<b>é</b>",
                         files=["/etc/hostname"])
secured = smtplib.SMTP("smtp.example.com", 587)
secured.starttls()
for client in (smtplib.SMTP("smtp.example.com", 587), secured, smtplib.SMTP_SSL("smtp.example.com")):
    client.login("anyone", "anything")
    client.sendmail("me@example.com", ["you@example.com"], "Subject: plain\\n\\n" + "long " * 1000)
"""
    mail = sandbox.plan.mail
    sandbox.task(send)
    first, *others = mail.messages()
    assert (first.sender, first.recipients) == ("airflow@example.com", ("a@example.com", "b@example.com"))
    assert (first.subject, first.text, first.html, first.attachments) == ("Größe", "", "<b>é</b>", ("hostname",))
    assert [(each.subject, each.text.count("long")) for each in others] == [("plain", 1000)] * 3
    mail.clear()
    assert mail.messages() == []


def test_data_survives_a_kill_and_the_first_writes_do_not_stall(sandbox, objects):
    taxi = sandbox.plan.databases.database("ny_taxi")
    taxi.rows("CREATE TABLE kept AS SELECT 7 AS number")
    objects.put(b"1", "s3://raw/kept")
    sandbox.kill_and_start("s3", "databases")
    for key in ("one", "two"):
        request(objects, "PUT", f"raw/{key}", content=b"2", timeout=5).raise_for_status()
    assert contents(objects) == {"s3://raw/kept": b"1", "s3://raw/one": b"2", "s3://raw/two": b"2"}
    assert taxi.rows("SELECT * FROM kept") == [{"number": 7}]
