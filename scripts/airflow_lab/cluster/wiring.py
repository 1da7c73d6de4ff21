"""What one lab adds to compose.yaml: its passwords, ports, settings and folders."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow_lab.cluster.images import Images
from airflow_lab.project import bundled
from airflow_lab.project.access import container_user
from airflow_lab.project.folder import Project
from airflow_lab.project.identity import Identity
from airflow_lab.project.settings import Settings

AIRFLOW_SERVICES = ("api-server", "scheduler", "dag-processor", "triggerer", "worker")
SERVICES = ("postgres", "redis", *AIRFLOW_SERVICES)
AIRFLOW_HOME = "/opt/airflow"


def variables(identity: Identity, settings: Settings, images: Images) -> dict[str, object]:
    """The values that compose.yaml, and a project's own Compose files, read as ${AIRFLOW_LAB_<name>}."""
    return {
        "CORE_IMAGE": images.core,
        "IMAGE": images.airflow,
        "USER": container_user(),
        "PORT": settings.port,
        "WAREHOUSE_PORT": settings.warehouse_port,
        "FERNET_KEY": identity.fernet_key,
        "JWT_SECRET": identity.password("jwt"),
        "API_SECRET": identity.password("api"),
        **{f"{role.upper()}_PASSWORD": identity.password(role) for role in ("postgres", "airflow", "redis")},
    }


def bind(source: Path, target: str, *, read_only: bool = False) -> dict[str, Any]:
    return {"type": "bind", "source": str(source), "target": target, "read_only": read_only}


def mounts(project: Project) -> list[dict[str, Any]]:
    code = {"dags": project.dags, "plugins": project.plugins, "config": project.local_settings}
    written = {"data": project.data, "logs": project.logs, "shared": project.shared}
    return [
        bind(project.unpacked, "/opt/lab/cluster", read_only=True),
        *(bind(path, f"{AIRFLOW_HOME}/{name}", read_only=True) for name, path in code.items() if path.is_dir()),
        *(bind(path, f"{AIRFLOW_HOME}/{name}") for name, path in written.items()),
    ]


def document(project: Project, settings: Settings) -> dict[str, Any]:
    password = quote(settings.warehouse_password, safe="")
    warehouse = {"AIRFLOW_CONN_WAREHOUSE": f"postgresql://warehouse:{password}@postgres:5432/warehouse"}
    services: dict[str, Any] = {
        name: {
            "environment": warehouse | settings.for_airflow,
            "volumes": mounts(project),
            # Compose replaces a container whose labels change, and so an upgrade of the package reaches it.
            "labels": {"airflow-lab.files": bundled.digest()},
        }
        for name in AIRFLOW_SERVICES
    }
    services["scheduler"]["environment"].setdefault("AIRFLOW__CORE__PARALLELISM", str(settings.slots))
    services["worker"]["environment"].setdefault("AIRFLOW__CELERY__WORKER_AUTOSCALE", f"{settings.slots_per_worker},1")
    services["api-server"]["environment"]["LAB_PASSWORD"] = settings.password
    memory = settings.values["LAB_WORKER_MEMORY"].lower()
    services["worker"] |= {"scale": settings.workers, "mem_limit": memory, "memswap_limit": memory}
    services["postgres"] = {"environment": {"WAREHOUSE_PASSWORD": settings.warehouse_password}}
    services["api-server"]["ports"] = [f"127.0.0.1:{settings.port}:8080"]
    services["postgres"]["ports"] = [f"127.0.0.1:{settings.warehouse_port}:5432"]
    return {"services": services}
