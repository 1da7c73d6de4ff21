"""The copy of the user's lab that a drill runs on, and putting it back to a saved state."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from airflow_lab import carrying, code, declarations, disposable, faults, health, migrations
from airflow_lab.docker import engine
from airflow_lab.drills import cuts
from airflow_lab.errors import LabError
from airflow_lab.lab import Lab
from airflow_lab.mirroring import mirror

ASSET_DAGS = "timetable_type ~ 'AssetTriggered|PartitionedAsset'"
# Everything else stays paused, so that no schedule starts a run in the middle of a scenario.
WAKE_ASSET_DAGS = f"UPDATE dag SET is_paused = NOT coalesce({ASSET_DAGS}, false), is_draining = false"
REWIND = f"""
    DELETE FROM asset_dag_run_queue;
    DELETE FROM dag_run WHERE id > %(run)s;
    DELETE FROM asset_event WHERE id > %(event)s;
    {WAKE_ASSET_DAGS}
"""
STATEFUL_TABLES = ("variable", "asset_state_store")


def rows_of(lab: Lab, table: str, condition: str = "true", parameters: list[object] | None = None) -> str:
    query = f"SELECT coalesce(json_agg(t), '[]')::text AS rows FROM {table} t WHERE {condition}"
    return str(lab.metadata.rows(query, parameters)[0]["rows"])


def replace_rows(lab: Lab, table: str, rows: str) -> None:
    refill = f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)"
    if any("id" in row for row in json.loads(rows)):
        refill += f"; SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"
    lab.metadata.rows(refill, [rows])


def postgres_of(lab: Lab) -> str:
    return next(one.id for one in health.require_up(lab, "postgres") if one.service == "postgres")


def recreate_warehouse(lab: Lab, template: str) -> None:
    with lab.superuser("postgres").session() as cursor:
        cursor.execute("DROP DATABASE warehouse WITH (FORCE)")
        cursor.execute(f"CREATE DATABASE warehouse OWNER warehouse TEMPLATE {template}")


def copy_warehouse(origin: Lab, copy: Lab) -> None:
    recreate_warehouse(copy, "template0")
    dump = ["docker", "exec", postgres_of(origin), "pg_dump", "--format=custom", "--compress=0", "warehouse"]
    restore = ["docker", "exec", "-i", postgres_of(copy), "pg_restore", "--exit-on-error", "--dbname=warehouse"]
    with subprocess.Popen(dump, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as source:
        result = subprocess.run(restore, stdin=source.stdout, capture_output=True, text=True, timeout=3600)
    if source.returncode or result.returncode:
        raise LabError(f"The warehouse could not be copied: {result.stderr.strip() or 'pg_dump failed'}")
    migrations.apply(copy)


def copy_files(origin: Lab, copy: Lab) -> list[str]:
    """Returns the links that were left behind."""
    mirror(origin.home.source, copy.home.source)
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
        return self.lab.home.root / "checkpoints" / self.name

    @classmethod
    def save(cls, lab: Lab, name: str) -> "Checkpoint":
        cuts.forget_writes(lab.superuser("warehouse"))
        with lab.superuser("postgres").session() as cursor:
            cursor.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            cursor.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'warehouse'")
            cursor.execute(f"CREATE DATABASE {name} TEMPLATE warehouse")
        (newest,) = lab.metadata.rows(
            """SELECT (SELECT coalesce(max(id), 0) FROM dag_run) AS run,
                      (SELECT coalesce(max(id), 0) FROM asset_event) AS event"""
        )
        saved = cls(lab, name, newest, {table: rows_of(lab, table) for table in STATEFUL_TABLES})
        mirror(lab.data, saved.files)
        return saved

    def restore(self) -> None:
        lab = self.lab
        faults.disarm(lab.home)
        workers = [one.id for one in lab.containers() if one.service == "worker"]
        stuck = lab.metadata.rows("SELECT 1 FROM dag_run WHERE state IN ('queued', 'running') LIMIT 1")
        if stuck:
            engine.each("kill", workers)
        lab.metadata.rows(REWIND, self.newest)
        if stuck:
            lab.up()
        with ThreadPoolExecutor() as pool:
            # A DAG may keep markers or staging files in its worker's /tmp.
            empty = ("find", "/tmp", "-xdev", "-mindepth", "1", "-delete")
            jobs = [pool.submit(engine.run, "exec", one, *empty) for one in workers]
            jobs += [pool.submit(recreate_warehouse, lab, self.name)]  # type: ignore[arg-type]
            for table, rows in self.tables.items():
                replace_rows(lab, table, rows)
            mirror(self.files, lab.data)
            for job in jobs:
                job.result()
        for logs in lab.home.logs.glob("dag_id=*"):
            shutil.rmtree(logs, ignore_errors=True)
        lab.home.open_to_containers()


@contextmanager
def copy_of(origin: Lab) -> Iterator[tuple[Lab, list[str]]]:
    """A running copy, and what was left behind because it could reach beyond it."""
    carry = declarations.read(origin.home).carry
    with disposable.create(origin.home, origin.reporter, Lab) as lab:
        # With the same key, encrypted variables can be copied as they are.
        key = origin.settings.values.get("AIRFLOW__CORE__FERNET_KEY", origin.identity.fernet_key)
        lab.configure({"AIRFLOW__CORE__FERNET_KEY": key, "LAB_RETRY_DELAY": "0"})
        behind = carrying.carried_settings(origin.home, carry)[1] + copy_files(origin, lab)
        lab.up()
        origin.reporter.waiting("Copying the warehouse")
        copy_warehouse(origin, lab)
        cuts.install(lab.superuser("warehouse"))
        for table in ("variable", "slot_pool"):
            replace_rows(lab, table, rows_of(origin, table))
        asked: list[object] = [[name for name in carry if name != "warehouse"]]
        replace_rows(lab, "connection", rows_of(origin, "connection", "conn_id = ANY(%s::text[])", asked))
        others = origin.metadata.rows("SELECT conn_id FROM connection WHERE conn_id <> ALL(%s::text[])", asked)
        behind += [f"the connection {row['conn_id']}" for row in others]
        if (origin.home.compose / carrying.OVERRIDE).exists() and carrying.OVERRIDE not in carry:
            behind.append(f"{carrying.OVERRIDE}, but for its read-only mounts")
        if origin.metadata.rows("SELECT 1 FROM variable UNION SELECT 1 FROM connection"):
            # A DAG file may read them while it is parsed.
            lab.compose.generated.touch()
            code.refresh_all(lab, lab.containers())
        lab.metadata.rows(WAKE_ASSET_DAGS)
        yield lab, behind
