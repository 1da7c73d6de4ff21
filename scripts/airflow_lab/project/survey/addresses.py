"""Finds the addresses of Postgres, S3 and mail servers in code, variables, connections and Compose services."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from airflow_lab.project.objects import Connection, text
from airflow_lab.project.survey import files
from airflow_lab.project.survey.code import Call, Code
from airflow_lab.project.survey.compose import Service
from airflow_lab.project.survey.variables import UNKNOWN, is_local

POSTGRES_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://([^:@/\s]+)(?::([^@\s]*))?@([^:/\s'\"]+)(?::([^/\s]*))?/?([\w\ufffd-]*)"
)
ENDPOINT = re.compile(r"(?:https?://)?([\w.\ufffd-]+)(?::(\d+))?/?")
# How keywords, and the ends of variables' names, spell each part of an address.
SPELLINGS = {
    "host": r"host|hostname|server",
    "port": r"port",
    "user": r"user|username|login",
    "password": r"password|pass|passwd|pwd",
    "database": r"database|dbname|db|name",
}
ENV_VAR_IN_DBT = re.compile(r"""\{\{\s*env_var\(\s*['"](\w+)['"](?:\s*,\s*['"]?(.*?)['"]?)?\s*\).*?\}\}""")


@dataclass(frozen=True)
class Address:
    # "postgres", "s3" or "mail".
    kind: str
    host: str
    port: str = ""
    user: str = ""
    password: str = field(default="", repr=False)
    database: str = ""

    @property
    def can_be_answered(self) -> bool:
        """A login for a host that looks real must not reach lab.toml. A password from .env is left out: any works."""
        has_login = bool(self.user and self.password and self.database) and UNKNOWN not in self.user + self.database
        return is_local(self.host) and self.port != "443" and (has_login or self.kind != "postgres")

    @property
    def login(self) -> str:
        return self.user + self.password

    @property
    def for_lab(self) -> str:
        """The value in [stand_ins]."""
        if not self.can_be_answered:
            return self.kind
        has_login = self.user and self.password and UNKNOWN not in self.login and self.kind != "mail"
        # Keys that Amazon issued start like this, whatever host they are used with.
        has_login = has_login and not self.user.startswith(("AKIA", "ASIA"))
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if has_login else ""
        port = f":{self.port}" if self.port.isdigit() else ""
        if self.kind == "postgres":
            login = login or f"{quote(self.user, safe='')}@"
            return f"postgres://{login}{self.host}{'' if port == ':5432' else port}/{self.database}"
        return f"{self.kind}://{login}{self.host}{port or (':25' if self.kind == 'mail' else ':80')}"


def first(values: Mapping[str, str], pattern: str, default: str = "") -> str:
    return next((value for name, value in values.items() if value and re.fullmatch(pattern, name, re.I)), default)


def postgres_of(values: Mapping[str, str], prefix: str = "") -> Address:
    parts = {part: first(values, f"{prefix}(db_)?({spelling})") for part, spelling in SPELLINGS.items()}
    return Address("postgres", **parts | {"database": parts["database"] or parts["user"]})


def s3_of(endpoint: str, values: Mapping[str, str]) -> Iterator[Address]:
    if match := ENDPOINT.fullmatch(endpoint):
        key = first(values, r"key|.*(access_key(_id)?(?<!secret_access_key)|(root|minio)_user)")
        yield Address(
            "s3", match[1], match[2] or "", key, first(values, r"secret|.*(secret(_access)?_key|(root|minio)_password)")
        )


def in_text(written: str) -> Iterator[Address]:
    for user, password, host, port, database in POSTGRES_URL.findall(written):
        yield Address("postgres", host, port, unquote(user), unquote(password), database or user)
    if "host=" in written and "dbname=" in written:
        yield postgres_of(dict(re.findall(r"(\w+)='?([^\s']+)", written)))


def in_call(call: Call, postgres_hosts: set[str]) -> Iterator[Address]:
    keywords = call.keywords
    if first(keywords, "(db_)?host"):
        address = postgres_of(keywords)
        is_postgres = re.search("psycopg|asyncpg|pg8000", call.name) or "dbname" in keywords or address.port == "5432"
        if address.user and (is_postgres or address.host in postgres_hosts):
            yield address
    if endpoint := first(keywords, "(aws_|s3_)?endpoint_(url|override)"):
        yield from s3_of(endpoint, keywords)
    if call.short_name == "Minio":
        given = dict(zip(("endpoint", "access_key", "secret_key"), call.arguments, strict=False)) | keywords
        yield from s3_of(given.get("endpoint", ""), given)
    if call.name == "smtplib.SMTP":
        given = dict(zip(("host", "port"), call.arguments, strict=False)) | keywords
        yield Address("mail", given.get("host", UNKNOWN), given.get("port", ""))


def in_code(code: Code, postgres_hosts: set[str]) -> Iterator[tuple[Path, Address]]:
    yield from ((call.file, address) for call in code.calls for address in in_call(call, postgres_hosts))
    yield from ((file, address) for file, written in code.strings for address in in_text(written))


def in_variables(environment: Mapping[str, str], postgres_hosts: set[str]) -> Iterator[Address]:
    for name, value in environment.items():
        if name.startswith(("AIRFLOW__", "AIRFLOW_CONN_", "MWAA__")):
            continue
        yield from in_text(value)
        if name.endswith("HOST") and (value in postgres_hosts or re.search("PG|POSTGRES", name)):
            yield postgres_of(environment, re.escape(name.removesuffix("HOST")))
        if re.search("(S3|MINIO|AWS).*ENDPOINT", name):
            yield from s3_of(value, environment)


def in_dbt_profiles(path: Path, environment: Mapping[str, str]) -> Iterator[Address]:
    def filled(value: object) -> str:
        return ENV_VAR_IN_DBT.sub(lambda match: environment.get(match[1]) or match[2] or UNKNOWN, text(value))

    for profile in map(files.mapping, files.read_yaml(path).values()):
        for output in map(files.mapping, files.mapping(profile.get("outputs")).values()):
            if output.get("type") == "postgres":
                yield postgres_of({name: filled(value) for name, value in output.items()})


def of_connection(connection: Connection) -> Address | None:
    """None for a kind of connection that has no stand-in."""
    port, extra = text(connection.port), {name: text(value) for name, value in connection.extra.items()}
    if connection.conn_type in ("postgres", "postgresql") or connection.conn_type.startswith("postgresql+"):
        database = connection.schema or connection.login
        return Address("postgres", connection.host, port, connection.login, connection.password, database)
    if connection.conn_type in ("smtp", "email"):
        return Address("mail", connection.host, port)
    if connection.conn_type in ("aws", "s3"):
        endpoint = first(extra, "endpoint_url|host") or connection.host + (f":{port}" if port else "")
        login = {"key": connection.login, "secret": connection.password}
        return next(s3_of(endpoint, login | extra), Address("s3", ""))
    return None


def of_service(service: Service) -> Address:
    given = service.variables
    if service.kind == "postgres":
        user = first(given, "POSTGRES_USER|POSTGRESQL_USERNAME", "postgres")
        password = first(given, "POSTGRES(QL)?_PASSWORD", UNKNOWN)
        database = first(given, "POSTGRES_DB|POSTGRESQL_DATABASE", user)
        return Address("postgres", service.name, given.get("PGPORT", ""), user, password, database)
    if service.kind == "mail":
        return Address("mail", service.name, "25" if "25" in service.ports.values() else "1025")
    port = next((port for port in ("4566", "8333", "3900") if port in service.ports.values()), "9000")
    key = first(given, "MINIO_ROOT_USER|.*_ACCESS_KEY", "minioadmin")
    return Address("s3", service.name, port, key, first(given, "MINIO_ROOT_PASSWORD|.*_SECRET_KEY", "minioadmin"))
