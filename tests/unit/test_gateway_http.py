"""What the gateway answers, with real clients on the loopback address."""

import asyncio
import gzip
import hashlib
import http.server
import json
import queue
import socket
import ssl
import threading
from contextlib import contextmanager

import httpx
import pytest

from lab_runtime.gateway import authority, upstream, web
from lab_runtime.gateway.answers import Answers
from lab_runtime.gateway.journal import Journal
from lab_runtime.gateway.policy import Host, Policy

KEY, CERTIFICATE = authority.create()
TOKEN = "a-token-that-the-real-host-issued"


class Loopback:
    """The gateway's HTTP side. Each connection counts as one to `localhost` at the port of `real`."""

    def __init__(self, folder, real_port):
        self.replies, self.recorded, self.real_port = folder / "replies", folder / "recorded", real_port
        self.journal, self.refused = Journal(), queue.Queue()
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False)
        self.declare()

    def declare(self, *, recording=False, secrets=(), **host):
        async def locate(service):
            return ["127.0.0.1"] if service == "running" else []

        declared = Host("localhost", self.real_port, self.replies, self.recorded, **host)
        self.answers = Answers(Policy((declared,), recording=recording, secrets=secrets), self.journal, locate)

    def write(self, name, text):
        (self.replies / name).parent.mkdir(parents=True, exist_ok=True)
        (self.replies / name).write_text(text)

    def events(self):
        return self.journal.page(0)[0]

    @contextmanager
    def connection(self):
        with socket.create_connection(("127.0.0.1", self.port), 5) as connection:
            yield connection

    async def _serve(self, client):
        with client:
            try:
                await web.serve(client, "localhost", self.real_port, KEY, lambda asked: self.answers.answer(asked, {}))
            except web.NotHttp as reason:
                self.refused.put(str(reason))

    async def run(self, stop):
        async def accept():
            self.server.setblocking(False)
            while True:
                self.journal.run(self._serve((await asyncio.get_running_loop().sock_accept(self.server))[0]))

        self.journal.run(accept())
        await asyncio.to_thread(stop.wait)


class RealHost(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.seen.append(f"{self.command} {self.path}")
        reply = {"access_token": TOKEN} if self.path == "/login" else {"path": self.path, "sent": sent}
        body = gzip.compress(json.dumps(reply).encode())
        self.send_response({"/moved": 302, "/busy": 503}.get(self.path, 200))
        self.send_header("Location", "/here")
        self.send_header("Set-Cookie", "session=cookie-value; Path=/")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def real():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RealHost) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def gateway(tmp_path, real, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    loopback, stop = Loopback(tmp_path, real.server_port), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=(loopback.run(stop),))
    thread.start()
    with loopback.server, loopback.client:
        yield loopback
        stop.set()
        thread.join()
    assert "gap" not in [event["kind"] for event in loopback.events()]


@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("/v1/orders.json?page=2", "v1/orders.json"),
        ("/v1/orders", "v1/orders.json"),
        ("/v1/orders/7", "v1/orders/7.json"),
        ("/v1/orders/8", "v1/orders/_.json"),
        ("/v1/", "v1/index.json"),
        ("/a%20b.csv", "a b.csv"),
    ],
)
def test_a_written_file_answers_its_path(gateway, path, file):
    for name in ("v1/orders.json", "v1/orders/7.json", "v1/orders/_.json", "v1/index.json", "a b.csv"):
        gateway.write(name, name)
    assert gateway.client.get(path).text == file


@pytest.mark.parametrize("path", ["/v2/users", "/", "/data/2024.csv", "/v1.2"])
def test_a_read_without_a_reply_fails_and_names_a_file_that_answers_it(gateway, real, path):
    assert gateway.client.get(path).status_code == 424
    gateway.write(gateway.events()[0]["file"], "added")
    assert gateway.client.get(path).text == "added"
    assert real.seen == []


@pytest.mark.parametrize("path", ["/%2e%2e/private", "/..%2fprivate", "/link", "/%00"])
def test_no_path_leaves_the_replies_folder(gateway, tmp_path, path):
    gateway.write("other.json", "")
    (tmp_path / "private").write_text("private")
    (gateway.replies / "link").symlink_to(tmp_path / "private")
    assert gateway.client.get(path).status_code == 424


def test_a_write_is_never_sent_even_while_recording(gateway, real):
    gateway.declare(recording=True)
    gateway.write("pay.json", "for reads only")
    assert gateway.client.post("/pay", content="5", headers={"Idempotency-Key": "k"}).json() == {}
    (event,) = gateway.events()
    assert (event["kind"], event["body"], event["idempotency_key"], real.seen) == ("write", "5", "k", [])


def test_a_write_gets_its_declared_status_and_headers(gateway):
    gateway.write("pay.POST.201.json", '{"id": 7}')
    gateway.write("pay.POST.201.json.headers", "Location: /pay/7\n")
    reply = gateway.client.post("/pay")
    assert (reply.status_code, reply.json(), reply.headers["location"]) == (201, {"id": 7}, "/pay/7")


def test_a_part_of_a_file_and_its_size_can_be_asked_for(gateway):
    gateway.write("trips.parquet", "0123456789")
    assert gateway.client.head("/trips.parquet").headers["content-length"] == "10"
    for wanted, part in (("2-4", "234"), ("-3", "789"), ("8-", "89"), ("20-", "")):
        assert gateway.client.get("/trips.parquet", headers={"Range": f"bytes={wanted}"}).text == part


def test_a_large_chunked_body_is_kept_as_a_digest(gateway):
    gateway.client.put("/big", content=(b"x" * 1_000_000 for _ in range(5)))
    (event,) = gateway.events()
    assert (event["body"], event["body_digest"]) == (None, hashlib.sha256(b"x" * 5_000_000).hexdigest())


def test_the_same_form_has_the_same_body_whatever_its_boundary(gateway):
    for _ in range(2):
        gateway.client.post("/upload", files={"file": ("a.csv", b"1,2" * 200_000)})
    first, second = gateway.events()
    assert first | {"time": 0} == second | {"time": 0}


def test_an_aws_upload_is_told_to_continue_and_is_unwrapped(gateway):
    body = b"5;chunk-signature=ab\r\nhello\r\n0\r\nx-amz-checksum-crc32:AAAA\r\n\r\n"
    head = "PUT /k HTTP/1.1\r\nHost: s3\r\nExpect: 100-continue\r\nContent-Encoding: aws-chunked\r\n"
    with gateway.connection() as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert gateway.events()[0]["body"] == "hello"


def test_a_strict_client_accepts_the_certificate(gateway):
    context = ssl.create_default_context(cadata=CERTIFICATE)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    assert httpx.post(f"https://localhost:{gateway.port}/", verify=context).json() == {}


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"\x00\x00\x00\x08other protocol",
        b"\x16broken handshake",
        b"PRI * HTTP/2.0\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\n\r\n",
    ],
)
def test_what_is_not_plain_http_is_refused(gateway, sent):
    with gateway.connection() as connection:
        connection.sendall(sent)
    assert gateway.refused.get(timeout=5)


def test_a_service_gets_reads_and_writes(gateway):
    gateway.declare(service="running", reads=("POST /search/*",))
    assert gateway.client.post("/search/all", content="q").json() == {"path": "/search/all", "sent": "q"}
    gateway.client.post("/jobs")
    assert [event["kind"] for event in gateway.events()] == ["service_read", "service_write"]
    gateway.declare(service="stopped")
    assert gateway.client.get("/").status_code == 502


def test_each_new_read_goes_out_once_and_is_then_replayed(gateway, real):
    gateway.declare(recording=True, reads=("POST /graphql",))

    def read():
        paths = ("/moved", "/list?a=1&page_token=x", "/list?page_token=x&a=1", "/list?a=1&page_token=y")
        replies = [gateway.client.get(path) for path in paths]
        replies += [gateway.client.post("/graphql", json={"query": query}) for query in "ab"]
        return [reply.json() for reply in replies]

    recorded = read()
    gateway.declare(reads=("POST /graphql",))
    assert read() == recorded
    pages = ["GET /list?a=1&page_token=x", "GET /list?a=1&page_token=y"]
    assert real.seen == ["GET /moved", "GET /here", *pages, "POST /graphql", "POST /graphql"]
    assert gateway.client.get("/list?a=2&page_token=x").status_code == 424


def test_recordings_hold_no_secret_and_match_without_it(gateway):
    gateway.declare(recording=True, secrets=("known/secret",), reads=("POST /login",))
    for _ in range(2):
        login = gateway.client.post("/login", data={"user": "me", "client_secret": "typed-in"})
        assert login.json() == {"access_token": TOKEN}
    gateway.client.get(f"/bot{TOKEN}/rows", params={"id": "known/secret", "api_key": "also-typed", "day": 1})
    saved = "".join(f"{file.name} {file.read_text()}" for file in gateway.recorded.glob("*/*"))
    assert [secret for secret in (TOKEN, "known", "typed", "cookie-value") if secret in saved] == []
    gateway.declare(reads=("POST /login",))
    assert gateway.client.post("/login", data={"user": "me"}).json() == {"access_token": "REDACTED"}
    for query, status in (("day=1", 200), ("day=1&id=other&api_key=", 200), ("day=2", 424)):
        assert gateway.client.get(f"/botother/rows?{query}").status_code == status


def test_a_login_that_was_recorded_earlier_gives_a_real_token_to_a_new_recording(gateway):
    for _ in range(2):
        gateway.declare(recording=True)
        assert gateway.client.get("/login").json() == {"access_token": TOKEN}


def test_https_is_recorded_only_from_a_host_with_a_trusted_certificate(gateway, real, monkeypatch):
    plain, context = real.get_request, ssl.create_default_context(cadata=CERTIFICATE)

    def with_tls():
        connection, client = plain()
        return authority.server_context(KEY, "localhost").wrap_socket(connection, server_side=True), client

    real.get_request = with_tls
    gateway.declare(recording=True)
    assert httpx.get(f"https://localhost:{gateway.port}/a", verify=context).status_code == 424
    monkeypatch.setattr(upstream, "_trusted", lambda: context)
    assert httpx.get(f"https://localhost:{gateway.port}/a", verify=context).json()["path"] == "/a"


def test_a_passing_failure_is_not_recorded(gateway):
    gateway.declare(recording=True)
    assert gateway.client.get("/busy").status_code == 503
    assert not gateway.recorded.exists()
