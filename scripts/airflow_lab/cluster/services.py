"""One lab's containers, addresses and secrets."""

from airflow_lab.cluster import engine
from airflow_lab.cluster.compose import Compose
from airflow_lab.cluster.database import Database
from airflow_lab.cluster.engine import Container, State
from airflow_lab.cluster.wiring import SERVICES
from airflow_lab.errors import LabError, unknown
from airflow_lab.hints import command
from airflow_lab.project import identity, settings
from airflow_lab.project.folder import Project
from airflow_lab.reporting import Reporter


class Cluster:
    def __init__(self, project: Project, reporter: Reporter) -> None:
        """Gives a project that has none yet its identity and its .env. It starts nothing."""
        self.project = project
        self.reporter = reporter
        with project.lock("settings", reporter):
            lost_env = identity.read(project.root) and not project.env_file.exists()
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

    def redact(self, text: str) -> str:
        """For logs, where a crashing library may have printed its connection string."""
        purposes = ("postgres", "airflow", "redis", "jwt", "api")
        for secret in (*map(self.identity.password, purposes), self.identity.fernet_key):
            text = text.replace(secret, "***")
        return text

    def containers(self) -> list[Container]:
        return engine.containers(self.identity.project)

    def select(self, name: str) -> list[Container]:
        """`worker` means every worker, `worker-2` one of them."""
        containers = self.containers()
        if chosen := [container for container in containers if name in (container.service, container.name)]:
            return chosen
        if name in SERVICES:
            raise LabError(f"{name} has not been started. Run {command('up')}.")
        raise unknown("service", name, {*SERVICES, *(container.name for container in containers)})

    def require_up(self, *services: str) -> list[Container]:
        """Refuses to go on without these services, or without all of the lab's own. One worker is enough."""
        containers = self.containers()
        working = {container.service for container in containers if container.running}
        if not working:
            raise LabError(f"The lab is not running. Start it with {command('up')}.")
        if down := [service for service in services or SERVICES if service not in working]:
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
