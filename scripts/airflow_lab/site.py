"""One lab's addresses and secrets: what every part of the tool needs to reach it."""

from airflow_lab import identity, settings
from airflow_lab.api import Api
from airflow_lab.database import Database
from airflow_lab.docker import engine
from airflow_lab.docker.compose import Compose
from airflow_lab.home import Home
from airflow_lab.reporting import Reporter


class Site:
    def __init__(self, home: Home, reporter: Reporter) -> None:
        self.home = home
        self.reporter = reporter
        with home.lock("settings", reporter):
            lost_env = identity.read(home) and not home.env_file.exists()
            self.identity = identity.establish(home, reporter)
            self.reload()
        if lost_env:
            reporter.say(
                ".env was missing, so there is a new one with new passwords, which `make up` applies. "
                "The warehouse and the run history are kept. Add back any settings of your own."
            )
        self.compose = Compose(home, self.identity.project)

    def reload(self) -> None:
        self.settings = settings.load(self.home)
        self.api = Api(self.settings.port, self.settings.password)

    def configure(self, changes: dict[str, str]) -> None:
        settings.update(self.home, changes)
        self.reload()

    @property
    def url(self) -> str:
        return f"http://localhost:{self.settings.port}"

    @property
    def warehouse(self) -> Database:
        return Database(self.settings.warehouse_port, "warehouse", "warehouse", self.settings.warehouse_password)

    @property
    def metadata(self) -> Database:
        return Database(self.settings.warehouse_port, "airflow", "airflow", self.identity.password("airflow"))

    def superuser(self, database: str) -> Database:
        return Database(self.settings.warehouse_port, database, "postgres", self.identity.password("postgres"))

    def redact(self, text: str) -> str:
        """For logs, where a crashing library may have printed its connection string."""
        purposes = ("postgres", "airflow", "redis", "jwt", "api")
        for secret in (*map(self.identity.password, purposes), self.identity.fernet_key):
            text = text.replace(secret, "***")
        return text

    def containers(self) -> list[engine.Container]:
        return engine.containers(self.identity.project)
