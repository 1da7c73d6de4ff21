"""What the host allows. Until it has said anything, nothing is open and nothing is recorded."""

from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

WEB_PORTS = (80, 443)
READ_METHODS = ("GET", "HEAD", "OPTIONS")


class Route(Enum):
    OPEN = auto()
    WEB = auto()
    BLOCKED = auto()


@dataclass(frozen=True)
class Host:
    name: str
    port: int | None = None
    replies: Path | None = None
    recorded: Path | None = None
    reads: tuple[str, ...] = ()
    service: str | None = None
    holds_objects: bool = False

    def is_read(self, method: str, path: str) -> bool:
        return method in READ_METHODS or any(fnmatchcase(f"{method} {path}", pattern) for pattern in self.reads)


@dataclass(frozen=True)
class Policy:
    hosts: tuple[Host, ...] = ()
    direct: dict[str, str] = field(default_factory=dict)
    open: frozenset[tuple[str, int]] = frozenset()
    recording: bool = False
    secrets: tuple[str, ...] = ()
    strike: dict[str, Any] | None = None

    @classmethod
    def parse(cls, sent: dict[str, Any], files: Path) -> Self:
        hosts = tuple(
            Host(
                name=host["name"],
                port=host["port"],
                replies=files / "replies" / host["folder"] if host["folder"] else None,
                recorded=files / "recorded" / host["folder"] if host["folder"] else None,
                reads=tuple(host["reads"]),
                service=host["service"],
                holds_objects=host["holds_objects"],
            )
            for host in sent["hosts"]
        )
        opened = frozenset((name, port) for name, port in sent["open"])
        return cls(hosts, sent["direct"], opened, sent["recording"], tuple(sent["secrets"]), sent["strike"])

    @property
    def ports(self) -> set[int]:
        return {*WEB_PORTS, *(host.port for host in self.hosts if host.port), *(port for _, port in self.open)}

    def declares(self, name: str) -> bool:
        return any(host.name == name for host in self.hosts) or any(opened == name for opened, _ in self.open)

    def host(self, name: str, port: int) -> Host | None:
        """On the web's usual ports, a host that nobody declared is one that has no replies."""
        declared = {host.port: host for host in self.hosts if host.name == name}
        if port in declared:
            return declared[port]
        return declared.get(None, Host(name)) if port in WEB_PORTS else None

    def route(self, name: str, port: int) -> Route:
        if (name, port) in self.open:
            return Route.OPEN
        return Route.WEB if self.host(name, port) else Route.BLOCKED
