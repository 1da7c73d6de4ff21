"""One lab's containers, addresses and secrets."""

import re
from dataclasses import replace

from airflow_lab.cluster import engine
from airflow_lab.cluster.compose import Compose
from airflow_lab.cluster.database import Database
from airflow_lab.cluster.engine import Container, State
from airflow_lab.cluster.stand_ins.plan import Plan, make_plan
from airflow_lab.cluster.wiring import SERVICES, warehouse_url
from airflow_lab.errors import LabError, unknown
from airflow_lab.hints import command
from airflow_lab.project import identity, masking, settings
from airflow_lab.project.access import container_user
from airflow_lab.project.folder import Project
from airflow_lab.project.stand_ins import Postgres, Warehouse
from airflow_lab.reporting import Reporter

# These enter a sandbox without being carried.
SECRET_SETTING = re.compile(r"AIRFLOW_(VAR)?_.*(PASSWORD|PASSWD|SECRET|TOKEN|API_?KEY|FERNET_KEY|PRIVATE_KEY).*")


class Cluster:
    def __init__(self, project: Project, reporter: Reporter) -> None:
        """Gives a project that has none yet its identity and its .env. It starts nothing."""
        self.project = project
        self.reporter = reporter
        with project.lock("settings", reporter):
            lost_env = identity.read(project.root) and not (project.env_file.exists() or project.private_env.exists())
            self.identity = identity.establish(project.root, reporter)
            self.settings = settings.complete(project)
        if lost_env:
            reporter.say(
                f".env was missing, so there is a new one with new passwords, which {command('up')} applies. "
                "The warehouse and the run history are kept. Add back any settings of your own."
            )
        self.compose = Compose(project, self.identity.project)

    def configure(self, changes: dict[str, str]) -> None:
        """Writes values to .env, and reads all of it again."""
        if changes:
            settings.update(self.project, changes)
        self.settings = settings.complete(self.project)

    @property
    def url(self) -> str:
        return f"http://localhost:{self.settings.port}"

    @property
    def warehouse(self) -> Database:
        return Database(self.settings.warehouse_port, "warehouse", "warehouse", self.settings.warehouse_password)

    @property
    def airflow_database(self) -> Database:
        return Database(self.settings.warehouse_port, "airflow", "airflow", self.identity.password("airflow"))

    def superuser(self, database: str) -> Database:
        return Database(self.settings.warehouse_port, database, "postgres", self.identity.password("postgres"))

    @property
    def stand_ins(self) -> Plan:
        config = self.project.config
        return make_plan(
            config.declared_stand_ins,
            config.buckets,
            config.stand_in_services,
            password=self.identity.password,
            warehouse_url=warehouse_url(self.settings),
            user=container_user(self.project),
            host_port=lambda service: int(self.settings.values[settings.STAND_IN_PORTS[service]]),
        )

    def stand_in_superuser(self, database: str) -> Database:
        databases = self.stand_ins.databases
        assert databases
        return replace(databases.own, name=database)

    def database(self, name: str) -> Database:
        """One of the project's databases: the warehouse or a stand-in, by its connection id or its own name."""
        known = {"warehouse": self.warehouse}
        for conn_id, stand_in in self.project.config.declared_stand_ins.items():
            if isinstance(stand_in, Postgres):
                known[conn_id] = self.stand_in_superuser(stand_in.database)
                known.setdefault(stand_in.database, known[conn_id])
            elif isinstance(stand_in, Warehouse):
                known[conn_id] = self.warehouse
        if name not in known:
            raise unknown("database", name, known)
        return known[name]

    @property
    def secrets(self) -> set[str]:
        """The lab's own passwords and keys, and the values in .env that `carry` names."""
        own = map(self.identity.password, ("postgres", "airflow", "redis", "jwt", "api"))
        names = (
            *settings.PASSWORDS,
            *filter(SECRET_SETTING.fullmatch, self.settings.values),
            *settings.carried_names(self.project),
        )
        given = {self.settings.values.get(name, "") for name in names} - {*self.project.config.environment.values()}
        return {*own, self.identity.fernet_key, *(part for value in given for part in masking.parts_of(value))}

    def redact(self, text: str) -> str:
        """For logs, where a crashing library may have printed its connection string."""
        return masking.mask(text, self.secrets)

    @property
    def services(self) -> list[str]:
        """The lab's own, and the stand-ins that the project declares."""
        return [*SERVICES, *self.project.config.stand_in_services]

    def containers(self) -> list[Container]:
        return engine.containers(self.identity.project)

    def select(self, name: str) -> list[Container]:
        """`worker` means every worker, `worker-2` one of them."""
        containers = self.containers()
        if chosen := [container for container in containers if name in (container.service, container.name)]:
            return chosen
        if name in self.services:
            raise LabError(f"{name} has not been started. Run {command('up')}.")
        raise unknown("service", name, {*self.services, *(container.name for container in containers)})

    def require_up(self, *services: str) -> list[Container]:
        """Refuses to go on without these services, or without all of the lab's own. One worker is enough."""
        containers = self.containers()
        working = {container.service for container in containers if container.running}
        if not working:
            raise LabError(f"The lab is not running. Start it with {command('up')}.")
        if down := [service for service in services or self.services if service not in working]:
            raise LabError(f"Down: {', '.join(down)}. {command('heal')} or {command('up')} brings every service back.")
        return containers

    def running(self, service: str) -> Container:
        return next(one for one in self.require_up(service) if one.service == service and one.running)

    def kill(self, name: str) -> list[str]:
        running = [container for container in self.select(name) if container.running]
        engine.each("kill", [container.id for container in running])
        return [container.name for container in running]

    def stop(self) -> None:
        """Stops the containers and keeps them, which makes the next start quicker too."""
        engine.each("stop", [container.id for container in self.containers() if container.state is not State.EXITED])
