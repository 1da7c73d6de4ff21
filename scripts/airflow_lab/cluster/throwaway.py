"""One container of the lab's image that needs no cluster: a copy of the project, an empty Airflow, and no network."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_lab.cluster import engine, environment, images, starting
from airflow_lab.cluster.services import Cluster
from airflow_lab.cluster.stand_ins.plan import make_plan
from airflow_lab.cluster.wiring import POSTGRES_HOST
from airflow_lab.errors import LabError
from airflow_lab.files import cache_folder
from airflow_lab.project import access, bundled, mounts, objects
from airflow_lab.project.folder import Project
from airflow_lab.project.mounts import AIRFLOW_HOME, Mount
from airflow_lab.project.settings import Settings

LAB_FILES = "/opt/lab/cluster"
NEVER_COPIED = (".env", ".lab", ".git", "__pycache__", "node_modules")
LARGEST_COPIED_BYTES = 20_000_000
# The image holds a migrated database, so `DagBag.get_dag` and `dag.test` work with no wait for `db migrate`.
# `cat` ends when the tool does, however that ends, and the container with it.
MAIN_PROCESS = (
    "pg_ctl start --wait --silent -D /opt/lab/empty-cluster/data -l /tmp/postgres.log "
    "-o '-k /tmp -c listen_addresses= -c fsync=off' && echo ready && cat"
)
OWN_SETTINGS = {
    "AIRFLOW_CONFIG": f"{LAB_FILES}/airflow.cfg",
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "postgresql+psycopg://airflow@/airflow?host=/tmp",
    "LAB_DATA_DIR": f"{AIRFLOW_HOME}/data",
    "HOME": "/tmp",
    "USER": "airflow",
}


def built_image(cluster: Cluster) -> str | None:
    """The project's image, if it needs no building."""
    name = images.names(bundled.COMPOSE, starting.recipe(cluster)).airflow
    return name if engine.has_image(name) else None


def variables(project: Project) -> dict[str, str]:
    """What lab.toml and its `objects` define. Nothing comes from .env, so the stand-ins get made-up passwords."""
    config, warehouse = project.config, f"postgresql://warehouse:none@{POSTGRES_HOST}:5432/warehouse"
    plan = make_plan(
        config.declared_stand_ins,
        config.buckets,
        config.stand_in_services,
        password=lambda _: "none",
        warehouse_url=warehouse,
        user=access.container_user(),
        host_port=lambda _: 0,
    )
    declared = objects.read(project.root, [project.name_of(path) for path in project.existing(config.objects)])
    return {
        "AIRFLOW_CONN_POSTGRES_DEFAULT": warehouse,
        **{f"AIRFLOW_VAR_{one.key.upper()}": one.value for one in declared.variables},
        **{f"AIRFLOW_CONN_{one.conn_id.upper()}": one.as_json() for one in declared.connections},
        **environment.of_airflow(project, Settings(config.environment), plan, warehouse),
        **OWN_SETTINGS,
    }


def copy_project(project: Project, home: Path) -> list[Mount]:
    """Copies it to `home`, and returns the mounts that put its folders where the lab has them."""
    large: list[Path] = []
    private = project.env_file.resolve()

    def is_left_out(path: Path) -> bool:
        if path.name in NEVER_COPIED or path in (private, project.root / "logs", home.parent):
            return True
        if path.is_symlink():
            return False
        if not os.access(path, os.R_OK):
            return True
        return (path / "pyvenv.cfg").exists() if path.is_dir() else not path.is_file()

    def copy(source: Path, target: Path) -> None:
        """Of a mounted folder that is a link, what it leads to. Other links stay links."""
        if source.is_symlink() and not any(place.source.is_relative_to(source) for place in places):
            target.symlink_to(source.readlink())
        elif source.is_dir():
            target.mkdir()
            for path in source.iterdir():
                if not is_left_out(path):
                    copy(path, target / path.name)
        elif source.is_file() and source.stat().st_size > LARGEST_COPIED_BYTES:
            target.touch()
            large.append(source)
        elif source.is_file():
            shutil.copy(source, target)

    places = [Mount(project.root, AIRFLOW_HOME), *{mount.target: mount for mount in mounts.of_tasks(project)}.values()]
    copy(project.root, home)
    found = {}
    for place in places:
        copied = home / place.source.relative_to(project.root)
        if not copied.exists():
            copied.mkdir(parents=True)
        if place.target.startswith(f"{AIRFLOW_HOME}/") and copied.is_dir():
            # Before Docker does: it would make it as root.
            (home / place.target.removeprefix(f"{AIRFLOW_HOME}/")).mkdir(parents=True, exist_ok=True)
        found[place.target] = Mount(copied, place.target)
        for path in (path for path in large if path.is_relative_to(place.source)):
            target = Path(place.target, path.relative_to(place.source)).as_posix()
            found[target] = Mount(path, target, read_only=True)
    return list(found.values())


def write_lab_files(project: Project, folder: Path) -> Mount:
    """Without the lab's policy and plugin, so that tests see their tasks as they wrote them."""
    texts = {name: text for name, text in bundled.cluster_files().items() if ".dist-info/" not in name}
    for name, text in (texts | {"environment.json": json.dumps(variables(project))}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return Mount(folder, LAB_FILES, read_only=True)


def mount_option(mount: Mount) -> str:
    """Docker reads the value as a line of CSV."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}", f"readonly={int(mount.read_only)}"]
    return "--mount=" + ",".join('"' + text.replace('"', '""') + '"' for text in fields)


@contextmanager
def container(project: Project, image: str, *, terminal: bool = False) -> Iterator[list[str]]:
    """Gives the start of a command that runs Python in the container. Add Python's arguments to it."""
    name = f"airflow-lab-throwaway-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory(prefix="throwaway-", dir=cache_folder(), ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        mounted = [*copy_project(project, folder / "home"), write_lab_files(project, folder / "lab")]
        if os.getuid() == 0:
            for part in folder.iterdir():
                access.grant(part, access.WRITE)
        command = ["docker", "run", "--rm", "--interactive", "--init", f"--name={name}", "--network=none"]
        command += ["--user=postgres", "--security-opt=no-new-privileges", *map(mount_option, mounted)]
        with subprocess.Popen(
            [*command, image, "sh", "-c", MAIN_PROCESS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # Ctrl-C is for the command inside.
            start_new_session=True,
        ) as process:
            said = []
            for line in process.stdout or ():
                if line == "ready\n":
                    break
                said.append(line)
            else:
                raise LabError(f"A container of {image} did not start:\n{''.join(said).strip()}")
            options = ["-it" if terminal else "-i", f"--user={access.container_user()}", f"--workdir={AIRFLOW_HOME}"]
            try:
                yield ["docker", "exec", *options, name, "python", "-P", "-m", "lab_runtime.throwaway"]
            finally:
                process.communicate()
