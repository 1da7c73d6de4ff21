"""The sandbox that drills run in: brought level with the user's lab, saved, and put back before every trial."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.airflow import declared, faults
from airflow_lab.cluster import engine, starting
from airflow_lab.lab import Lab
from airflow_lab.project import masking
from airflow_lab.sandbox.copying import copy_project
from airflow_lab.sandbox.sandbox import Sandbox
from airflow_lab.stores.catalogue import stores_of
from airflow_lab.stores.store import Store
from airflow_lab.warehouse import migrations


@dataclass(frozen=True)
class Checkpoint:
    name: str
    run: int = 0
    event: int = 0
    """The newest DAG run and asset event that belong to it."""


class Ground:
    def __init__(self, origin: Lab, root: Path) -> None:
        """Starts a sandbox in `root`, or takes over the one that an earlier drill left running there."""
        # With the same key, encrypted Variables and connections can be copied as they are.
        key = origin.cluster.settings.values.get("AIRFLOW__CORE__FERNET_KEY") or origin.cluster.identity.fernet_key
        copy = copy_project(origin.project, root, {"AIRFLOW__CORE__FERNET_KEY": key, "LAB_RETRY_DELAY": "0"})
        self.lab = Lab(copy.project, origin.reporter, origin.example)
        self.sandbox = Sandbox(self.lab.cluster)
        self.sandbox.write_seal(with_clock=True)
        starting.start(self.lab.cluster)
        self.sandbox.open_gateway()
        self.lab.wait_for_services()
        self.stores = stores_of(self.lab, self.sandbox)
        self.left_behind = copy.left_behind + self._copy_data(origin)
        stored = self.lab.api.call("GET", "/lab/sandbox/secrets")
        self.sandbox.know_secrets(
            {*origin.cluster.secrets, *(part for one in stored for part in masking.parts_of(one))}
        )

    def _copy_data(self, origin: Lab) -> list[str]:
        lab = self.lab
        lab.reporter.waiting("Copying the lab's data")
        self._forget_runs(Checkpoint("nothing"))
        left_behind = [name for store in self.stores for name in store.copy_from(origin)]
        migrations.apply(lab.cluster)
        asked = [name for name in origin.project.config.carry if name != "warehouse"]
        (copied,) = origin.metadata.query("pools_and_connections", ids=asked)
        lab.metadata.query("replace_pools_and_connections", **copied)
        declared.apply(lab.cluster, lab.api, lab.metadata, only_if_changed=False, may_overwrite=False)
        theirs, ours = ({row["conn_id"] for row in one.metadata.query("connection_ids")} for one in (origin, lab))
        # A DAG file may read a Variable or a connection while it is parsed.
        lab.parser.mark_changed()
        lab.parser.refresh_all(lab.cluster.containers())
        lab.metadata.query("wake_only_asset_dags")
        return left_behind + [
            f"the connection {name}" for name in sorted(theirs - ours - {*lab.project.config.stand_ins})
        ]

    def each_store(self, action: Callable[[Store], None]) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(action, self.stores))

    def save(self, name: str) -> Checkpoint:
        self.each_store(lambda store: store.save(name))
        return Checkpoint(name, **self.lab.metadata.query("newest_ids")[0])

    def restore(self, checkpoint: Checkpoint) -> None:
        self._forget_runs(checkpoint)
        self.each_store(lambda store: store.restore(checkpoint.name))

    def _forget_runs(self, checkpoint: Checkpoint) -> None:
        lab = self.lab
        faults.disarm(lab.project)
        # A task that a timed-out trial left running would write into the next one.
        if still_running := lab.metadata.query("dags_with_unfinished_runs"):
            engine.each("kill", [worker.id for worker in lab.cluster.select("worker")])
        lab.metadata.query("forget_runs_after", run=checkpoint.run, event=checkpoint.event)
        lab.metadata.query("wake_only_asset_dags")
        if still_running:
            starting.revive(lab.cluster.containers())
            lab.health.wait_until_ready()
        for logs in lab.project.logs.glob("dag_id=*"):
            shutil.rmtree(logs, ignore_errors=True)
