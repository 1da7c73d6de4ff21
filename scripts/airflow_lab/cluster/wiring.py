"""What one lab adds to compose.yaml: its passwords, ports, settings and folders."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from airflow_lab.cluster import environment
from airflow_lab.cluster.images import Images
from airflow_lab.cluster.stand_ins.plan import Plan
from airflow_lab.project import bundled
from airflow_lab.project.access import container_user
from airflow_lab.project.folder import Project
from airflow_lab.project.identity import Identity
from airflow_lab.project.mounts import AIRFLOW_HOME, AIRFLOW_SERVICES, Mount, of_airflow
from airflow_lab.project.settings import STAND_IN_PORTS, USUAL_PORTS, Settings

SERVICES = ("postgres", "redis", *AIRFLOW_SERVICES)
# The lab's own names for these, since a project may mean servers of its own by `postgres` and `redis`.
POSTGRES_HOST, REDIS_HOST = "lab-postgres", "lab-redis"


@dataclass(frozen=True)
class Published:
    """A container's port that the host can reach, on 127.0.0.1 only."""

    setting: str
    """The name in .env that holds the host's port."""
    service: str
    port: int


def published(plan: Plan) -> list[Published]:
    own = [Published("LAB_PORT", "api-server", 8080), Published("LAB_WAREHOUSE_PORT", "postgres", 5432)]
    return own + [Published(STAND_IN_PORTS[service], service, port) for service, port in plan.ports.items()]


def warehouse_url(settings: Settings) -> str:
    return f"postgresql://warehouse:{quote(settings.warehouse_password, safe='')}@{POSTGRES_HOST}:5432/warehouse"


def variables(project: Project, identity: Identity, settings: Settings, images: Images) -> dict[str, object]:
    """The values that compose.yaml, and a project's own Compose files, read as ${AIRFLOW_LAB_<name>}."""
    return {
        "CORE_IMAGE": images.core,
        "IMAGE": images.airflow,
        "USER": container_user(project),
        **{name.removeprefix("LAB_"): settings.values[name] for name in USUAL_PORTS if name in settings.values},
        "FERNET_KEY": identity.fernet_key,
        "JWT_SECRET": identity.password("jwt"),
        "API_SECRET": identity.password("api"),
        **{f"{role.upper()}_PASSWORD": identity.password(role) for role in ("postgres", "airflow", "redis")},
    }


def mounts(project: Project) -> list[dict[str, Any]]:
    own = [Mount(project.unpacked, "/opt/lab/cluster", read_only=True)]
    own += [Mount(project.shared, "/opt/lab/shared"), Mount(project.logs, f"{AIRFLOW_HOME}/logs")]
    return [mount.as_compose() for mount in (*own, *of_airflow(project))]


def document(project: Project, settings: Settings, plan: Plan, stand_in_images: dict[str, str]) -> dict[str, Any]:
    shared = environment.of_airflow(project, settings, plan, warehouse_url(settings))
    services: dict[str, Any] = {
        name: {
            **plan.airflow_service,
            "environment": dict(shared),
            "volumes": mounts(project),
            # Compose replaces a container whose labels change, and so an upgrade of the package reaches it.
            "labels": {"airflow-lab.files": bundled.digest()},
        }
        for name in AIRFLOW_SERVICES
    }
    services["scheduler"]["environment"].setdefault("AIRFLOW__CORE__PARALLELISM", str(settings.slots))
    services["worker"]["environment"].setdefault("AIRFLOW__CELERY__WORKER_AUTOSCALE", f"{settings.slots_per_worker},1")
    services["worker"]["environment"]["LAB_QUEUES"] = ",".join(project.config.all_queues)
    services["api-server"]["environment"]["LAB_PASSWORD"] = settings.password
    memory = settings.values["LAB_WORKER_MEMORY"].lower()
    services["worker"] |= {"scale": settings.workers, "mem_limit": memory, "memswap_limit": memory}
    services["postgres"] = {"environment": {"WAREHOUSE_PASSWORD": settings.warehouse_password}}
    services |= {name: {**service, "image": stand_in_images[name]} for name, service in plan.services.items()}
    # A sandbox's gateway publishes them, since its other containers have no way out or in.
    for one in () if project.is_sandbox else published(plan):
        services[one.service]["ports"] = [f"127.0.0.1:{settings.values[one.setting]}:{one.port}"]
    return {"services": services, "volumes": plan.volumes}
