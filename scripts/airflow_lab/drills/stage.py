"""The copy of the user's lab that a drill runs on, and putting it back to a saved state."""

import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.airflow import faults
from airflow_lab.cluster import engine
from airflow_lab.drills import cuts
from airflow_lab.errors import LabError
from airflow_lab.files import mirror
from airflow_lab.lab import Lab
from airflow_lab.project import mounts
from airflow_lab.project.access import open_to_containers
from airflow_lab.sandbox import copying, lifetime
from airflow_lab.warehouse import migrations


def recreate_warehouse(lab: Lab, template: str) -> None:
    with lab.cluster.superuser("postgres").session() as cursor:
        cursor.execute("DROP DATABASE warehouse WITH (FORCE)")
        cursor.execute(f"CREATE DATABASE warehouse OWNER warehouse TEMPLATE {template}")


def copy_warehouse(origin: Lab, copy: Lab) -> None:
    recreate_warehouse(copy, "template0")
    dump = [
        "docker",
        "exec",
        origin.cluster.running("postgres").id,
        "pg_dump",
        "--format=custom",
        "--compress=0",
        "warehouse",
    ]
    restore = [
        "docker",
        "exec",
        "-i",
        copy.cluster.running("postgres").id,
        "pg_restore",
        "--exit-on-error",
        "--dbname=warehouse",
    ]
    with subprocess.Popen(dump, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as source:
        result = subprocess.run(restore, stdin=source.stdout, capture_output=True, text=True, timeout=3600)
    if source.returncode or result.returncode:
        raise LabError(f"The warehouse could not be copied: {result.stderr.strip() or 'pg_dump failed'}")
    migrations.apply(copy.project, copy.cluster.warehouse)


def copy_files(origin: Lab, copy: Lab) -> list[str]:
    """Returns the links that were left behind."""
    for mount in mounts.inside(origin.project):
        if mount.source.is_relative_to(origin.project.state):
            mirror(mount.source, copy.project.root / origin.project.name_of(mount.source))
    mirror(origin.data, copy.data)
    outside = [
        path
        for path in copy.data.rglob("*")
        if path.is_symlink() and not path.resolve().is_relative_to(copy.data.resolve())
    ]
    for link in outside:
        link.unlink()
    return [f"the link data/{link.relative_to(copy.data)}" for link in outside]


@dataclass(frozen=True)
class Checkpoint:
    lab: Lab
    name: str
    newest: dict[str, int]
    tables: dict[str, str]

    @property
    def files(self) -> Path:
        return self.lab.project.root / "checkpoints" / self.name

    @classmethod
    def save(cls, lab: Lab, name: str) -> "Checkpoint":
        cuts.forget_writes(lab.cluster.superuser("warehouse"))
        with lab.cluster.superuser("postgres").session() as cursor:
            cursor.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            cursor.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'warehouse'")
            cursor.execute(f"CREATE DATABASE {name} TEMPLATE warehouse")
        (newest,) = lab.metadata.query("newest_ids")
        saved = cls(lab, name, newest, lab.metadata.query("stored_state")[0])
        mirror(lab.data, saved.files)
        return saved

    def restore(self) -> None:
        lab = self.lab
        faults.disarm(lab.project)
        workers = [one.id for one in lab.cluster.containers() if one.service == "worker"]
        stuck = lab.metadata.query("dags_with_unfinished_runs")
        if stuck:
            engine.each("kill", workers)
        lab.metadata.query("forget_runs_after", **self.newest)
        lab.metadata.query("wake_only_asset_dags")
        if stuck:
            lab.up()
        with ThreadPoolExecutor() as pool:
            # A DAG may keep markers or staging files in its worker's /tmp.
            empty = ("find", "/tmp", "-xdev", "-mindepth", "1", "-delete")
            jobs = [pool.submit(engine.run, "exec", one, *empty) for one in workers]
            jobs += [pool.submit(recreate_warehouse, lab, self.name)]  # type: ignore[arg-type]
            lab.metadata.query("replace_stored_state", **self.tables)
            mirror(self.files, lab.data)
            for job in jobs:
                job.result()
        for logs in lab.project.logs.glob("dag_id=*"):
            shutil.rmtree(logs, ignore_errors=True)
        open_to_containers(lab.project)


@contextmanager
def copy_of(origin: Lab) -> Iterator[tuple[Lab, list[str]]]:
    """A running copy, and what was left behind because it could reach beyond it."""
    with lifetime.claim(origin.project, origin.reporter) as root:
        copied = copying.copy_project(origin.project, root)
        lab = Lab(copied.project, origin.reporter, origin.example)
        # With the same key, encrypted variables can be copied as they are.
        key = origin.cluster.settings.values.get("AIRFLOW__CORE__FERNET_KEY", origin.cluster.identity.fernet_key)
        lab.cluster.configure({"AIRFLOW__CORE__FERNET_KEY": key, "LAB_RETRY_DELAY": "0"})
        behind = copied.left_behind + copy_files(origin, lab)
        lab.up()
        origin.reporter.waiting("Copying the warehouse")
        copy_warehouse(origin, lab)
        cuts.install(lab.cluster.superuser("warehouse"))
        lab.metadata.query("replace_stored_state", **origin.metadata.query("stored_state")[0] | {"asset_states": "[]"})
        asked = [name for name in origin.project.config.carry if name != "warehouse"]
        lab.metadata.query(
            "replace_pools_and_connections", **origin.metadata.query("pools_and_connections", ids=asked)[0]
        )
        ids = [row["conn_id"] for row in origin.metadata.query("connection_ids")]
        behind += [f"the connection {name}" for name in ids if name not in asked]
        if ids or origin.metadata.query("stored_state")[0]["variables"] != "[]":
            # A DAG file may read them while it is parsed.
            lab.cluster.compose.generated.touch()
            lab.parser.refresh_all(lab.cluster.containers())
        lab.metadata.query("wake_only_asset_dags")
        yield lab, behind
