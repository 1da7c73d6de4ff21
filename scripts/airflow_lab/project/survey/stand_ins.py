"""Proposes `stand_ins`, with their `migrations` and `buckets`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airflow_lab.project.objects import Connection
from airflow_lab.project.survey import addresses, connections, files, init_scripts
from airflow_lab.project.survey.addresses import Address
from airflow_lab.project.survey.code import Code
from airflow_lab.project.survey.compose import Service
from airflow_lab.project.survey.connections import DEFAULT_IDS, STAND_IN_KINDS
from airflow_lab.project.survey.layout import Layout
from airflow_lab.project.survey.variables import UNKNOWN, is_local

THIS_MACHINE = ("localhost", "127.0.0.1", "host.docker.internal", "172.17.0.1")
# Databases in which Airflow and other tools keep their own state.
OF_TOOLS = re.compile(r"airflow|mlflow|metabase|superset|keycloak|metastore|marquez|airbyte|grafana")
BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
S3_URL = re.compile(r"\bs3a?://(?:[\w-]+@)?([^/\s'\"]+)")


@dataclass
class Proposal:
    """The stand-ins so far, and the servers that the project shows."""

    services: list[Service]
    by_id: dict[str, Address] = field(default_factory=dict)
    # What code and variables name directly, and so must be answered at just that name and login.
    named: list[Address] = field(default_factory=list)
    # What the project's Compose services offer to DAGs.
    offered: list[Address] = field(default_factory=list)

    def service_at(self, address: Address) -> Service | None:
        for service in self.services:
            is_published = address.host in THIS_MACHINE and (address.port or "5432") in service.ports
            if service.kind == address.kind and (address.host in service.hosts or is_published):
                return service
        return None

    def place(self, address: Address) -> tuple[str, str, str]:
        """The same for every spelling of one database: by its service, its container or a published port."""
        service = self.service_at(address)
        return address.kind, service.name if service else address.host, address.database

    def completed(self, address: Address) -> Address:
        """Takes a login that is not known from the service that accepts it."""
        if address.password and UNKNOWN not in address.login + address.database:
            return address
        for offer in self.offered:
            is_same_server = self.place(offer)[:2] == self.place(address)[:2]
            if is_same_server and address.user in ("", UNKNOWN, offer.user):
                database = offer.database if address.database in ("", UNKNOWN) else address.database
                return replace(offer, host=address.host, port=address.port or offer.port, database=database)
        return address

    def for_defined(self, address: Address) -> Address:
        """A connection must lead to the same database as the code that names that database directly."""
        if (service := self.service_at(address)) and address.host in THIS_MACHINE:
            address = replace(address, host=service.name, port=service.ports[address.port or "5432"])
        if address.kind != "postgres" and not is_local(address.host):
            return self.for_undefined("", address.kind)
        same = (named for named in self.named if self.place(named) == self.place(address))
        return next(same, self.completed(address))

    def for_undefined(self, conn_id: str, kind: str) -> Address:
        """Such an id was made in Airflow's UI, most likely for the one server of that kind that the project has."""
        by_place: dict[tuple[str, str, str], Address] = {}
        for address in (*self.named, *self.offered):
            if address.kind == kind:
                by_place.setdefault(self.place(address), address)
        choices = list(by_place.values())
        if len(choices) > 1 and kind == "postgres":
            own = words_of(conn_id)
            choices = [choice for choice in choices if own & words_of(f"{choice.host} {choice.database}")]
            return choices[0] if len(choices) == 1 else Address(kind, "")
        return next(iter(choices), Address(kind, ""))

    def possible(self, address: Address) -> Address:
        """The lab keeps all databases on one server, so a second one of the same name becomes the warehouse."""
        taken = (other for other in (*self.named, *self.by_id.values()) if other.can_be_answered)
        first = next((other for other in taken if other.database == address.database), address)
        is_elsewhere = (first.host, first.port or "5432") != (address.host, address.port or "5432")
        return Address("postgres", "") if address.kind == "postgres" and is_elsewhere else address

    def add(self, conn_id: str, address: Address) -> None:
        self.by_id[conn_id] = self.possible(address)

    def id_for(self, address: Address) -> str:
        """The id of the stand-in at this address, which is added if there is none."""
        usual = DEFAULT_IDS[address.kind] if address.kind != "postgres" else address.database
        address = self.possible(address)
        for conn_id, other in self.by_id.items():
            if other.for_lab == address.for_lab:
                return conn_id
        names = (usual, f"{address.host}_{address.database}", f"{address.host}_{address.database}_{len(self.by_id)}")
        ids = (re.sub(r"[\W_]+", "_", name).strip("_") or "database" for name in names)
        # `warehouse` already means the lab's first database.
        conn_id = next(name for name in ids if name.lower() not in ("warehouse", *map(str.lower, self.by_id)))
        self.by_id[conn_id] = address
        return conn_id

    @property
    def public(self) -> set[str]:
        """The hosts, logins and databases that lab.toml shows anyway."""
        shown = [address for address in self.by_id.values() if address.can_be_answered]
        parts = {part for address in shown for part in (address.host, address.port, address.database)}
        logins = {part for address in shown if "@" in address.for_lab for part in (address.user, address.password)}
        return (parts | logins) - {""}


def words_of(name: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", name.lower())) - {"postgres", "pg", "db", "conn", "default"}


def add_named(proposal: Proposal, found: Iterable[tuple[str, Address]], notes: list[str]) -> None:
    for where, given in found:
        address = proposal.completed(given)
        if proposal.possible(address) != address and address.can_be_answered:
            notes.append(f"{where} needs {address.database} at {address.host}, but that database has another address.")
        elif address.can_be_answered:
            proposal.named.append(address)
        elif is_local(address.host) and address.kind == "postgres":
            user, database = (part.replace(UNKNOWN, "") or "..." for part in (address.user, address.database))
            notes.append(
                f"The login for {address.host} is secret or not known. For code that connects there directly, add a "
                f'stand-in such as "postgres://{user}:PASSWORD@{address.host}/{database}".'
            )
        elif address.host and UNKNOWN not in address.host:
            notes.append(f"{where} connects to {address.host} directly, and no stand-in can take that name.")


def add_connections(proposal: Proposal, code: Code, defined: list[Connection], notes: list[str]) -> None:
    # AIRFLOW_CONN_* loses an id's case.
    definitions = {connection.conn_id.lower(): addresses.of_connection(connection) for connection in defined}
    used = connections.used(code)
    ids = {conn_id.lower(): conn_id for conn_id in (*(each.conn_id for each in defined), *used)}
    others = []
    for lowered, conn_id in sorted(ids.items()):
        if address := definitions.get(lowered):
            proposal.add(conn_id, proposal.for_defined(address))
        elif lowered not in definitions and (kind := used[conn_id]) in STAND_IN_KINDS:
            # The lab answers `warehouse` by itself.
            if conn_id != "warehouse":
                proposal.add(conn_id, proposal.for_undefined(conn_id, kind))
        else:
            others.append(conn_id)
    if others:
        notes.append(
            f"These connections have no stand-in: {files.some(others)}. "
            "Any that `objects` or [env] does not define needs AIRFLOW_CONN_<ID> in .env."
        )


def uses_s3(code: Code) -> bool:
    # An asset's s3:// address is only its name.
    assets = [call for call in code.calls if call.short_name in ("Asset", "Dataset", "asset")]
    names = {text for call in assets for text in (*call.arguments, *call.keywords.values())}
    has_address = any("s3://" in text and text not in names for _, text in code.strings)
    return has_address or code.imported("boto3", "s3fs", "minio", "awswrangler")


def buckets(code: Code, environment: dict[str, str], services: list[Service]) -> list[str]:
    names = [name for _, text in code.strings for name in S3_URL.findall(text)]
    for call in code.calls:
        if not re.search("(?i)gcs|google|bigquery|influx", call.name):
            names += [value for key, value in call.keywords.items() if re.fullmatch(r"(?i)(\w+_)?bucket(_name)?", key)]
        if re.fullmatch(
            r"(f?(put|get)_object|make_bucket|create_bucket|bucket_exists|check_for_bucket|list_keys)", call.short_name
        ):
            names += call.arguments[:1]
        elif re.fullmatch("upload_file(obj)?|read_key|check_for_key", call.short_name):
            names += call.arguments[1:2]
    for values in (environment, *(service.environment for service in services if service.kind == "s3")):
        for key, value in values.items():
            if re.search("BUCKETS?(_NAME)?$", key) and not re.search("GC[SP]|INFLUX", key):
                names += re.split(r"[,;]\s*", value)
    for service in services:
        for targets in re.findall(r"\bmb ([^;&|\n]*)", service.command):
            names += re.findall(r"\w:?/+([\w.-]+)", targets)
    return sorted({name for name in names if BUCKET.fullmatch(name)})


def find(
    layout: Layout,
    code: Code,
    environment: dict[str, str],
    defined: list[Connection],
    profiles: list[Path],
    notes: list[str],
) -> tuple[dict[str, Any], set[str]]:
    """The keys for lab.toml, and what they make public."""
    proposal = Proposal(layout.services)
    databases = [service for service in layout.services if service.kind == "postgres"]
    servers = [init_scripts.read(layout.root, service, notes) for service in databases]
    proposal.offered = [address for server in servers for address in server.databases]
    proposal.offered += [addresses.of_service(each) for each in layout.services if each.kind in ("s3", "mail")]

    hosts = {host for service in databases for host in service.hosts}
    direct = [*addresses.in_code(code, hosts)]
    direct += [(path, address) for path in profiles for address in addresses.in_dbt_profiles(path, environment)]
    add_named(proposal, ((str(path.relative_to(layout.root)), address) for path, address in direct), notes)
    add_named(proposal, (("A variable", address) for address in addresses.in_variables(environment, hosts)), notes)

    with_tables = [server.databases[0] for server in servers if server.migrations]
    proposal.offered = [
        address
        for address in proposal.offered
        if address.kind != "postgres" or address in with_tables or not OF_TOOLS.search(address.database)
    ]
    add_connections(proposal, code, defined, notes)
    for address in proposal.named:
        proposal.id_for(address)
    for address in proposal.offered:
        if proposal.place(address) not in map(proposal.place, proposal.by_id.values()):
            proposal.id_for(address)
    if uses_s3(code) and not any(address.kind == "s3" for address in proposal.by_id.values()):
        proposal.id_for(Address("s3", ""))

    migrations: dict[str, list[str]] = {}
    for server in servers:
        if server.migrations:
            conn_id = proposal.id_for(proposal.for_defined(server.databases[0]))
            migrations.setdefault(conn_id, []).extend(server.migrations)
            notes.append(f"{files.some(server.migrations)} will be applied to {conn_id}.")
    has_s3 = any(address.kind == "s3" for address in proposal.by_id.values())
    keys = {
        "migrations": {conn_id: each[0] if len(each) == 1 else each for conn_id, each in migrations.items()},
        "buckets": buckets(code, environment, layout.services) if has_s3 else [],
        "stand_ins": {conn_id: address.for_lab for conn_id, address in proposal.by_id.items()},
    }
    if proposal.by_id:
        notes.append(f"Stand-ins: {files.some((f'{name} ({at.kind})' for name, at in proposal.by_id.items()), 20)}.")
    return keys, proposal.public
