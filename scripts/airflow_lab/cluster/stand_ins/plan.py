"""Turns a project's declarations into what Compose runs and what Airflow is told. Nothing here does I/O."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_lab.cluster.database import Database
from airflow_lab.cluster.stand_ins import connections
from airflow_lab.cluster.stand_ins.connections import USUAL_PORTS
from airflow_lab.cluster.stand_ins.databases import Databases
from airflow_lab.cluster.stand_ins.mail import Mail
from airflow_lab.cluster.stand_ins.objects import Objects
from airflow_lab.project.stand_ins import LAB_ROLE, S3, Postgres, Smtp, StandIn, Warehouse

PORT_FOR_HOST = 21000
"""In each container, the port that takes only the lab's secret. No other port may be published or forwarded."""
# Without a lower bound, a resolver may settle on a provider that is years old and does not import.
S3_REQUIREMENT = "apache-airflow-providers-amazon[s3fs]>=9"


@dataclass(frozen=True)
class Plan:
    services: Mapping[str, Mapping[str, Any]] = field(repr=False)
    """Compose services, without their images and published ports."""
    volumes: Mapping[str, Mapping[str, Any]]
    ports: Mapping[str, int]
    """For each service, the container port that its host port leads to."""
    hosts: Mapping[str, str]
    """For each host name that a task may use, the service that answers."""
    airflow_service: Mapping[str, Any]
    """Compose keys to add to each of Airflow's services."""
    requirements: tuple[str, ...]
    connections: Mapping[str, Mapping[str, str]] = field(repr=False)
    """For each connection id, the environment that defines it."""
    defaults: Mapping[str, Mapping[str, str]]
    """For each service, the environment that sends there the code that names no connection."""
    service_of: Mapping[str, str]
    """For each connection id but the warehouse's, its service."""
    buckets: tuple[str, ...]
    databases: Databases | None
    objects: Objects | None
    mail: Mail | None

    def environment(self, real: Collection[str] = ()) -> dict[str, str]:
        """For Airflow's services. A real id takes its service's defaults with it, which would redirect it too."""
        real_services = {self.service_of.get(name) for name in real}
        parts = [part for service, part in self.defaults.items() if service not in real_services]
        parts += [part for name, part in self.connections.items() if name not in real]
        return {name: value for part in parts for name, value in part.items()}


def make_plan(
    declared: Mapping[str, StandIn],
    buckets: Sequence[str],
    services: Sequence[str],
    *,
    password: Callable[[str], str],
    warehouse_url: str,
    user: str,
    host_port: Callable[[str], int],
) -> Plan:
    """`declared` has passed `check_together`. `services` are those that it and the buckets need."""
    if Smtp.service in services and "smtp_default" not in map(str.lower, declared):
        # Airflow's own alerts use this id, whichever the project has declared.
        declared = {**declared, "smtp_default": Smtp()}
    served = {name: stand_in for name, stand_in in declared.items() if not isinstance(stand_in, Warehouse)}
    hosts = {service: service for service in services}
    ports = {service: {USUAL_PORTS[service]} for service in services}
    for stand_in in served.values():
        if stand_in.address:
            hosts[stand_in.address.host] = stand_in.service
            ports[stand_in.service].add(stand_in.address.port)
    secrets = {service: password(f"{service} stand-in") for service in services}

    databases = objects = mail = None
    if Postgres.service in services:
        own = Database(host_port(Postgres.service), LAB_ROLE, LAB_ROLE, secrets[Postgres.service])
        databases = Databases(own, tuple(each for each in served.values() if isinstance(each, Postgres)))
    if S3.service in services:
        objects = Objects(host_port(S3.service), secrets[S3.service])
    if Smtp.service in services:
        mail = Mail(host_port(Smtp.service), secrets[Smtp.service])

    return Plan(
        services={name: compose_service(name, user, secrets[name], ports[name], hosts) for name in services},
        volumes={service: {} for service in services},
        ports=dict.fromkeys(services, PORT_FOR_HOST),
        hosts=hosts,
        # The lab's own server is called `postgres` too. An alias would share the name with it; a link comes first.
        airflow_service={"links": [f"{Postgres.service}:postgres"]} if "postgres" in hosts else {},
        requirements=(S3_REQUIREMENT,) if objects else (),
        connections={
            name: {f"AIRFLOW_CONN_{name.upper()}": connections.definition(stand_in, warehouse_url)}
            for name, stand_in in declared.items()
        },
        defaults={service: connections.DEFAULTS[service] for service in services if service in connections.DEFAULTS},
        service_of={name: stand_in.service for name, stand_in in served.items()},
        buckets=tuple(dict.fromkeys(buckets)),
        databases=databases,
        objects=objects,
        mail=mail,
    )


def compose_service(
    name: str, user: str, secret: str, ports: Collection[int], hosts: Mapping[str, str]
) -> dict[str, Any]:
    aliases = sorted(host for host, service in hosts.items() if service == name and host not in (name, "postgres"))
    service: dict[str, Any] = {
        "command": ["/usr/bin/python3", "/opt/lab/stand-in/start.py"],
        "user": user,
        "init": True,
        "restart": "unless-stopped",
        # Whatever has been acknowledged is in a file already.
        "stop_signal": "SIGKILL",
        "security_opt": ["no-new-privileges"],
        "logging": {"driver": "json-file", "options": {"max-size": "5m", "max-file": "2"}},
        "environment": {
            "LAB_SECRET": secret,
            "LAB_PORT_FOR_HOST": str(PORT_FOR_HOST),
            "LAB_CLUSTER_PORTS": " ".join(map(str, sorted(ports))),
        },
        "volumes": [f"{name}:/var/lib/{name}"],
        "networks": {"default": {"aliases": aliases}},
    }
    if min(ports) < 1024:
        # Lets a user other than root listen there.
        service["sysctls"] = {"net.ipv4.ip_unprivileged_port_start": "0"}
    if name == Postgres.service:
        # SIGINT is Postgres's clean shutdown that does not wait for clients.
        service |= {"user": "postgres", "stop_signal": "SIGINT", "shm_size": "256m"}
    return service
