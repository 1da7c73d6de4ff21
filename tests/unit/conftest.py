import http.server
import textwrap
import threading
from dataclasses import dataclass, field
from datetime import datetime

import duckdb
import pytest
from hypothesis import settings

from airflow_lab.project import init
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter
from airflow_lab.taxi.source import Source

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Listener(Reporter):
    def __init__(self):
        self.said = []

    def say(self, message):
        self.said.append(message)


@pytest.fixture
def reporter():
    return Listener()


@pytest.fixture
def project(tmp_path):
    """A new folder, as `init --empty` makes it."""
    init.write(tmp_path / "lab", {})
    return Project.find(tmp_path / "lab")


@pytest.fixture
def declare(project):
    """Writes the project's lab.toml, and returns the project as read from it."""

    def declare(text):
        (project.root / "lab.toml").write_text(textwrap.dedent(text))
        return Project.find(project.root)

    return declare


@pytest.fixture
def publisher(project, reporter):
    return Source(project, reporter)


@pytest.fixture(scope="session")
def write_trips():
    """Writes green trips, each given as (pickup, zone, fare). `select` reshapes the columns."""

    def write(path, rows, select="*"):
        with duckdb.connect() as db:
            db.execute("""CREATE TABLE t (lpep_pickup_datetime TIMESTAMP, PULocationID INTEGER, fare_amount DOUBLE,
                          DOLocationID INTEGER DEFAULT 1, tip_amount DOUBLE DEFAULT 1)""")
            for pickup, zone, fare in rows:
                pickup = pickup.isoformat() if isinstance(pickup, datetime) else pickup
                values = [pickup, zone, None if fare is None else str(fare)]
                db.execute("INSERT INTO t (lpep_pickup_datetime, PULocationID, fare_amount) VALUES (?, ?, ?)", values)
            db.sql(f"SELECT {select} FROM t").write_parquet(str(path))
        return path

    return write


@dataclass
class Host:
    url: str = ""
    status: int = 200
    body: bytes = b""
    length: int | None = None
    etag: str = "one"
    downloads: list = field(default_factory=list)


@pytest.fixture
def host():
    """A download host on loopback that gives one answer, whatever is asked."""
    state = Host()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(state.status)
            self.send_header("Content-Length", str(state.length or len(state.body)))
            self.send_header("ETag", state.etag)
            self.end_headers()

        def do_GET(self):
            state.downloads.append(self.path)
            self.do_HEAD()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()
