"""What a run waits for outside itself, and the runs that it starts in other DAGs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from airflow_lab import dates
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.cluster.services import Cluster
from airflow_lab.hints import command
from airflow_lab.waiting import wait_until

# The scheduler needs a moment to turn an asset's event into a run. A DAG that needs other assets too gets none.
ASSET_SECONDS = 5


@dataclass(frozen=True)
class Downstream:
    """Another DAG that a run triggered, or that is scheduled on an asset which the run updated."""

    dag_id: str
    run_id: str | None
    """None if an asset's update has started no run."""
    state: str | None
    """The run's: queued, running, success or failed."""
    is_paused: bool
    asset: str | None
    """The asset's name. None for a run that a task triggered."""

    @property
    def is_under_way(self) -> bool:
        return self.state in ("queued", "running") and not self.is_paused

    def describe(self, url: str) -> str:
        link = page(url, self.dag_id, self.run_id)
        if self.run_id is None:
            why = "is paused, so it got no run" if self.is_paused else "has no run for this update yet"
            return f"{self.dag_id} is scheduled on the asset {self.asset} and {why}: {link}"
        cause = f"The asset {self.asset} started" if self.asset else "Triggered"
        if self.state in ("success", "failed"):
            return f"{cause} {self.dag_id}, which {'succeeded' if self.state == 'success' else 'FAILED'}: {link}"
        if self.is_paused:
            return f"{cause} {self.dag_id}, which is paused. Its run waits until you unpause it: {link}"
        return f"{cause} {self.dag_id}, which is still {self.state}: {link}"


def page(url: str, dag_id: str, run_id: str | None = None) -> str:
    return f"{url}/dags/{dag_id}" + (f"/runs/{quote(run_id, safe=':+')}" if run_id else "")


def downstream(
    cluster: Cluster, metadata: Metadata, dag_id: str, run_ids: list[str], seconds: float
) -> list[Downstream]:
    """As they are when all that can end have ended, or when the time is up."""
    found: list[Downstream] = []
    began = time.monotonic()

    def settled() -> bool:
        found[:] = [Downstream(**row) for row in connected.query("downstream", dag=dag_id, runs=run_ids)]
        awaited = [one for one in found if one.is_under_way]
        if time.monotonic() - began < ASSET_SECONDS:
            awaited += [one for one in found if one.run_id is None and not one.is_paused]
        if awaited:
            cluster.reporter.waiting(f"{dag_id} has ended. Waiting for {awaited[0].dag_id}, which follows it")
        return not awaited

    with metadata.connected() as connected:
        wait_until(settled, seconds=seconds, pause=0.2)
    return found


def awaited(url: str, metadata: Metadata, dag_id: str, run_ids: list[str]) -> Iterator[str]:
    """A sentence for each person or other DAG that an unfinished task is waiting for."""
    for row in metadata.query("requests_for_input", dag=dag_id, runs=run_ids):
        instance = f"/mapped/{row['map_index']}" if row["map_index"] >= 0 else ""
        link = f"{page(url, dag_id, row['run_id'])}/tasks/{row['task_id']}{instance}/required_actions"
        yield f"{row['task_id']} waits for a person to answer {row['subject']!r}: {link}"
    for row in metadata.query("awaited_dags", dag=dag_id, runs=run_ids):
        waits, link = f"{row['task_id']} waits for the DAG {row['other']}", page(url, row["other"])
        if row["is_paused"] is None:
            yield f"{waits}, which this lab does not have."
        elif not row["is_paused"]:
            yield f"{waits}: {link}"
        elif row["is_sensor"] and row["logical_date"]:
            trigger = command("trigger", dag=row["other"], date=dates.show(row["logical_date"]))
            yield f"{waits}, which is paused. Unpause it at {link}, or run one date, as in {trigger}."
        else:
            yield f"{waits}, which is paused. Unpause it at {link}"
