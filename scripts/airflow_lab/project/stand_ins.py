"""What `[stand_ins]` and `buckets` in lab.toml declare. Every mistake is a ValueError that gives the fix."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import SplitResult, unquote, urlsplit

SPELLINGS = (
    '"postgres", "postgres://user:password@host:5432/database", "s3", "s3://key:secret@host:9000", '
    '"mail" or "mail://host:587"'
)
LAB_ROLE = "airflow_lab"
"""The lab's superuser on the server of the declared databases, and its own database there."""
LONGEST_POSTGRES_NAME = 63
LAB_HOSTS = {
    *("lab-postgres", "lab-redis", "redis", "gateway"),
    *("api-server", "scheduler", "dag-processor", "triggerer", "worker"),
}
LAB_PORTS = {*range(21000, 21006), *range(31001, 31005)}
"""The stand-ins' containers use these themselves."""


@dataclass(frozen=True)
class Address:
    """A host name and port that a project has hard-coded."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Warehouse:
    """The lab's warehouse, under another connection id."""


@dataclass(frozen=True)
class Postgres:
    """A database of its own. With an empty password, any is accepted."""

    service: ClassVar[str] = "databases"
    address: Address
    database: str
    user: str
    password: str


@dataclass(frozen=True)
class S3:
    """The lab's one S3 server. It accepts any key; these are what the connection holds."""

    service: ClassVar[str] = "s3"
    address: Address | None = None
    key: str | None = None
    secret: str | None = None


@dataclass(frozen=True)
class Smtp:
    """The lab's one mail server."""

    service: ClassVar[str] = "mail"
    address: Address | None = None


StandIn = Warehouse | Postgres | S3 | Smtp
SERVICES = (Postgres.service, S3.service, Smtp.service)


def parse(text: str) -> StandIn:
    plain: dict[str, StandIn] = {"postgres": Warehouse(), "postgresql": Warehouse(), "s3": S3(), "mail": Smtp()}
    if text in plain:
        return plain[text]
    # SQLAlchemy's URLs name a driver, and are often copied from a DAG.
    found = re.fullmatch(r"(?:(postgres)(?:ql)?(?:\+\w+)?|(s3)|(mail))://\S+", text)
    if not found:
        raise ValueError(f"{text!r} is not a stand-in. Write {SPELLINGS}.")
    try:
        url = urlsplit(text)
        is_whole = url.hostname and url.port != 0 and not re.search(r"[?#]", text) and "@" not in url.path
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError(
            f"{text!r} needs a host name, a port from 1 to 65535 if any, and no options. Write {SPELLINGS}. "
            "In a password, write / ? # [ ] as %2F %3F %23 %5B %5D."
        )
    if found[1]:
        return parse_postgres(url)
    if found[2]:
        return parse_s3(url)
    if url.path.strip("/") or url.username is not None:
        raise ValueError('The mail stand-in accepts any login. Give only its address, as in "mail://host:587".')
    return Smtp(parse_address(url, Smtp.service, default_port=25))


def parse_postgres(url: SplitResult) -> Postgres:
    user, password = unquote(url.username or ""), unquote(url.password or "")
    database = unquote(url.path.removeprefix("/")) or user
    if not user:
        raise ValueError('A database needs a login, as in "postgres://user:password@host/database".')
    if "\0" in user + password + database or max(len(user.encode()), len(database.encode())) > LONGEST_POSTGRES_NAME:
        raise ValueError(f"Postgres takes no %00, and no name of over {LONGEST_POSTGRES_NAME} bytes. Choose another.")
    if user.startswith(("pg_", LAB_ROLE)) or user in ("public", "none"):
        raise ValueError(f"The user name {user!r} is reserved. Choose another.")
    if database in ("template0", "template1", LAB_ROLE):
        raise ValueError(f"The database name {database!r} is reserved. Choose another.")
    return Postgres(parse_address(url, Postgres.service, default_port=5432), database, user, password)


def parse_s3(url: SplitResult) -> S3:
    if url.path.strip("/"):
        raise ValueError('Give only the S3 server\'s address, as in "s3://minio:9000". Buckets go in `buckets`.')
    address = parse_address(url, S3.service, default_port=80)
    if address.port == 443:
        raise ValueError('The S3 stand-in does not speak HTTPS. Write "s3", or an address such as "s3://minio:9000".')
    return S3(address, unquote(url.username or "") or None, unquote(url.password or "") or None)


def parse_address(url: SplitResult, service: str, default_port: int) -> Address:
    host, port = url.hostname or "", url.port or default_port
    fix = "Declare a name such as my-server: the connection id then works, but code that names this host does not."
    if host == "localhost" or host.endswith(".localhost"):
        raise ValueError(f"In a task, {host} is the worker's own container, where no stand-in can answer. {fix}")
    if not re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", host, re.ASCII) or host.replace(".", "").isdigit():
        raise ValueError(f"A stand-in can answer at a host name, and {host} is none. {fix}")
    owner = Postgres.service if host == "postgres" else host
    if host in LAB_HOSTS or (owner in SERVICES and owner != service):
        raise ValueError(f"The host name {host} belongs to another of the lab's services. {fix}")
    if port in LAB_PORTS:
        raise ValueError(f"The stand-in needs port {port} for itself. Choose another.")
    return Address(host, port)


def check_together(declared: Mapping[str, StandIn]) -> None:
    """Refuses declarations that are each right, but cannot all hold."""
    ids: dict[str, str] = {}
    hosts: dict[str, tuple[str, str]] = {}
    databases: dict[str, tuple[str, Address]] = {}
    for name, stand_in in declared.items():
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"{name!r} is not a connection id. Use letters, digits, dots, dashes and underscores.")
        if (other := ids.setdefault(name.upper(), name)) != name:
            raise ValueError(f"To Airflow's environment, {other} and {name} are one connection id. Keep one.")
        if isinstance(stand_in, Warehouse) or not stand_in.address:
            continue
        other, service = hosts.setdefault(stand_in.address.host, (name, stand_in.service))
        if service != stand_in.service:
            raise ValueError(
                f"{other} and {name} are different kinds of server, so they cannot share the host name "
                f"{stand_in.address.host}. Give one of them another."
            )
        if isinstance(stand_in, Postgres):
            other, address = databases.setdefault(stand_in.database, (name, stand_in.address))
            if address != stand_in.address:
                raise ValueError(
                    f"{other} and {name} each have a database {stand_in.database!r}, at {address} and "
                    f"{stand_in.address}, and the lab keeps all databases on one server. Give one another database "
                    "name, or give both the same address if they are the same database."
                )


def check_buckets(names: Iterable[str]) -> None:
    for name in names:
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", name) or re.search(r"\.\.|^(\d+\.){3}\d+$", name):
            raise ValueError(
                f"{name!r} is not a bucket's name. S3 takes 3 to 63 lower-case letters, digits, dots and dashes, "
                "with a letter or digit at each end."
            )
