"""The host's side of a sandbox's gateway: sets what it allows, and reads what it saw."""

import json
import shutil
import socket
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.sandbox.seal import CONTROL_PORT, LABEL, SealFiles, digest
from airflow_lab.waiting import wait_until

ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Host:
    """A host whose HTTP requests the gateway answers."""

    name: str
    port: int | None = None
    """None means 80 and 443."""
    replies: Path | None = None
    """The project's folder of replies. It need not exist yet."""
    reads: tuple[str, ...] = ()
    """Requests that change nothing whatever their method, such as `POST /oauth/*`."""
    service: str | None = None
    """The Compose service that gets the requests, on the same port."""
    holds_objects: bool = False
    """The service is the S3 stand-in, so its requests are not calls."""


@dataclass(frozen=True)
class Strike:
    """Makes one write of a task fail, once."""

    dag: str
    task: str
    map_index: int
    number: int
    """Which of a try's writes, counted from 1."""
    lose_reply: bool
    """The write takes effect and its reply is lost. Otherwise the task is killed just before it."""


@dataclass(frozen=True)
class Policy:
    hosts: tuple[Host, ...] = ()
    direct: Mapping[str, str] = field(default_factory=dict)
    """More names that lead straight to a Compose service, besides those given to `seal`."""
    open: tuple[tuple[str, int], ...] = ()
    """The names and ports that are really reached."""
    recording: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Values to keep out of recordings."""
    strike: Strike | None = None


class Kind(StrEnum):
    REPLAYED = auto()
    NO_REPLY = auto()
    RECORDED = auto()
    WRITE = auto()
    SERVICE_READ = auto()
    SERVICE_WRITE = auto()
    OBJECT_WRITE = auto()
    OPEN = auto()
    BLOCKED = auto()
    STRUCK = auto()


@dataclass(frozen=True)
class Caller:
    """Who made a request. Only the Compose service is always known."""

    service: str
    dag: str | None = None
    task: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    in_callback: bool = False


@dataclass(frozen=True)
class Event:
    """One request or connection. Its URL and body are as they were sent, secrets included."""

    kind: Kind
    host: str
    """A name, or a bare address. Empty for a bare address that could not be learnt."""
    caller: Caller
    time: float
    number: int = 0
    """For a write, its place among those of its task's try."""
    port: int | None = None
    method: str | None = None
    url: str | None = None
    idempotency_key: str | None = None
    body: str | None = None
    """Up to 1 MiB of UTF-8, unpacked, with `--boundary` between the parts of a form. Otherwise None."""
    body_digest: str | None = None
    body_size: int = 0
    status: int | None = None
    file: str | None = None
    """Within the host's replies folder: the file that answered or was recorded, or for NO_REPLY the one to add."""
    detail: str = ""
    """Why there was no reply, or what was blocked."""


@dataclass(frozen=True)
class Mark:
    """A place in the journal of one run of the gateway's process."""

    boot: str
    position: int


class GatewayLost(LabError):
    """The gateway was not watching all the time. Nothing got out, but nobody can say what was tried."""


class Gateway:
    def __init__(self, folder: Path) -> None:
        self._files = SealFiles(folder)
        self._port: int | None = None
        self._policy: Policy | None = None

    def alive(self) -> bool:
        return self._try("ping", None) is not None

    def wait_until_ready(self, seconds: float = 30) -> None:
        if not wait_until(self.alive, seconds=seconds):
            found = engine.docker("ps", "--all", "--quiet", *self._filter).split()
            log = engine.run("logs", "--tail", "10", found[0]) if found else None
            said = f" It said:\n{log.stdout}{log.stderr}" if log and (log.stdout or log.stderr) else ""
            raise GatewayLost(f"The sandbox's gateway did not start. Remove the sandbox and try again.{said}")

    def set_policy(self, policy: Policy) -> None:
        """The policy is in force when this returns, with fresh copies of the replies."""
        folders = {_key(host.replies): host.replies.resolve() for host in policy.hosts if host.replies}
        for key, source in folders.items():
            _mirror(source, self._files.gateway / "replies" / key)
        write_whole(self._sources_file, json.dumps(self._sources() | {k: str(v) for k, v in folders.items()}))
        hosts = [
            {
                "name": _plain(host.name),
                "port": host.port,
                "folder": _key(host.replies) if host.replies else None,
                "reads": [_upper_method(read) for read in host.reads],
                "service": host.service,
                "holds_objects": host.holds_objects,
            }
            for host in policy.hosts
        ]
        sent = {
            "hosts": hosts,
            "direct": {_plain(name): service for name, service in policy.direct.items()},
            "open": [[_plain(name), port] for name, port in policy.open],
            "recording": policy.recording,
            "secrets": policy.secrets,
            "strike": policy.strike and asdict(policy.strike),
        }
        self._order("policy", sent)
        self._policy = policy

    def mark(self) -> Mark:
        """Now, in the journal. A gateway that has restarted first gets its policy again."""
        answer = self._order("mark", None)
        if not answer["has_policy"] and self._policy:
            self.set_policy(self._policy)
            answer = self._order("mark", None)
        return Mark(answer["boot"], answer["result"])

    def events_since(self, mark: Mark) -> list[Event]:
        """Everything that was tried since the mark, or GatewayLost if some of it may be missing."""
        events = []
        page = {"position": mark.position, "more": True}
        while page["more"]:
            answer = self._order("events", {"position": page["position"], "boot": mark.boot})
            if answer["boot"] != mark.boot:
                raise GatewayLost("The sandbox's gateway restarted, so some calls may be unknown. Try again.")
            page = answer["result"]
            for entry in answer["result"]["entries"]:
                if entry["kind"] == "gap":
                    raise GatewayLost(f"The sandbox's gateway may have missed a call: {entry['detail']}. Try again.")
                events.append(Event(**entry | {"kind": Kind(entry["kind"]), "caller": Caller(**entry["caller"])}))
        return events

    def tasks_alive(self, service: str = "worker") -> bool:
        """Whether the process of a task or a callback still runs there. A container that is silent counts."""
        answers = self._order("ask", [service, "marked"])["result"]
        return answers is None or any(answers)

    def sees_bare_addresses(self, service: str = "worker") -> bool:
        """False on engines that give a sealed container no default route: its attempts then fail unseen."""
        return any(self._order("ask", [service, "has_default_route"])["result"] or ())

    def save_recordings(self) -> list[Path]:
        """Moves new recordings to the project's replies folders, and returns the files to review."""
        saved = []
        for key, folder in self._sources().items():
            recorded = self._files.gateway / "recorded" / key
            for file in sorted(recorded.glob("_recorded/*")):
                target = Path(folder) / file.relative_to(recorded)
                try:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
                except OSError as error:
                    raise LabError(f"Cannot save {target}: {error.strerror}. Make that folder writable.") from None
                saved.append(target)
        self.discard_recordings()
        return saved

    def discard_recordings(self) -> None:
        """Forgets the recordings that were not saved."""
        files = list(self._files.gateway.glob("recorded/*/_recorded/*"))
        for file in files:
            file.unlink()
        if files and self._policy:
            self.set_policy(self._policy)

    @property
    def _filter(self) -> tuple[str, str]:
        return "--filter", f"label={LABEL}={self._files.label}"

    @property
    def _sources_file(self) -> Path:
        return self._files.root / "replies.json"

    def _sources(self) -> dict[str, str]:
        """Which folder of the project each copy came from."""
        return dict(json.loads(self._sources_file.read_text())) if self._sources_file.exists() else {}

    def _order(self, order: str, argument: Any) -> dict[str, Any]:
        if (answer := self._try(order, argument)) is None:
            raise GatewayLost("The sandbox's gateway does not answer. Try again; if it stays so, remove the sandbox.")
        return answer

    def _try(self, order: str, argument: Any) -> dict[str, Any] | None:
        if self._port and (answer := self._send(self._port, order, argument)):
            return answer
        # Docker chooses the port, anew each time that the container starts.
        found = engine.docker("ps", "--quiet", *self._filter).split()
        published = engine.run("port", found[0], str(CONTROL_PORT)).stdout.split() if found else []
        self._port = int(published[0].rpartition(":")[2]) if published else None
        return self._send(self._port, order, argument) if self._port else None

    def _send(self, port: int, order: str, argument: Any) -> dict[str, Any] | None:
        token = json.loads(self._files.settings.read_text())["token"]
        try:
            with socket.create_connection(("127.0.0.1", port), ANSWER_SECONDS) as connection:
                connection.sendall(json.dumps({"token": token, "order": order, "argument": argument}).encode() + b"\n")
                with connection.makefile("rb") as lines:
                    return dict(json.loads(lines.readline()))
        except (OSError, ValueError):
            return None


def _plain(name: str) -> str:
    """As the name arrives in a lookup."""
    try:
        return name.rstrip(".").encode("idna").decode().lower()
    except UnicodeError:
        raise LabError(f"{name!r} is not a host's name. Write it like api.example.com.") from None


def _upper_method(read: str) -> str:
    method, _, path = read.strip().partition(" ")
    return f"{method.upper()} {path.strip()}"


def _key(replies: Path) -> str:
    return digest(str(replies.resolve()))


def _mirror(source: Path, copy: Path) -> None:
    """Copies what has changed. A link that leads out of the folder is left out."""
    wanted = {
        copy / file.relative_to(source): file
        for file in source.rglob("*")
        if file.is_file() and file.resolve().is_relative_to(source)
    }
    # Deepest first, so that a folder is empty by the time that its turn comes.
    for old in sorted(copy.rglob("*"), reverse=True):
        if old.is_file() and old not in wanted:
            old.unlink()
        elif old.is_dir() and not any(old.iterdir()):
            old.rmdir()
    for target, file in wanted.items():
        if target.exists() and _stamp(target) == _stamp(file):
            continue
        for folder in reversed(target.relative_to(copy.parent).parents):
            (copy.parent / folder).mkdir(exist_ok=True)
            (copy.parent / folder).chmod(0o755)
        shutil.copy2(file, target)
        target.chmod(0o644)


def _stamp(file: Path) -> tuple[int, int]:
    info = file.stat()
    return info.st_size, info.st_mtime_ns
