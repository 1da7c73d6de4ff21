"""Starts runs, also of a paused DAG, without starting any others.

Unpausing would start the latest scheduled run. Draining lets unfinished runs go on, schedules nothing
and ends with the DAG paused, even if this process is killed.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from airflow_lab.airflow import schedules
from airflow_lab.airflow.api import Api, dag_path
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.airflow.parsing import Dag
from airflow_lab.airflow.schedules import Tick
from airflow_lab.airflow.watching import wait_for_runs
from airflow_lab.cluster.database import Row
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError, unknown
from airflow_lab.hints import command

Conf = dict[str, Any]


@dataclass(frozen=True)
class Runs:
    cluster: Cluster
    api: Api
    metadata: Metadata

    def on(self, dag: Dag, typed: str | date) -> list[Row]:
        """The runs that exist for a day, a month or an instant."""
        span = schedules.span_for(dag, typed)
        found = schedules.window(self.api, dag, span.first, span.last)
        if runs := self.metadata.query("runs_of_dag", dag=dag.dag_id, first=found.first, last=found.last):
            return runs
        raise LabError(f"{dag.dag_id} has no run for {typed}. {command('trigger')} makes one.")

    def require_task(self, dag_id: str, task: str) -> None:
        if task not in (known := [item["task_id"] for item in self.api.tasks(dag_id)]):
            raise unknown(f"task in {dag_id} called", task, known)

    def drain(self, dag_id: str) -> None:
        self.api.call("PATCH", dag_path(dag_id), {"scheduling_state": "draining"})

    @contextmanager
    def only_these(self, dag: Dag, dates: list[datetime]) -> Iterator[None]:
        """Leaves a paused DAG paused, and refuses when waking it would also start runs that nobody asked for."""
        waiting = self.metadata.query("unfinished_runs", dag=dag.dag_id) if dag.is_paused else []
        if others := [run["run_id"] for run in waiting if run["logical_date"] not in dates]:
            raise LabError(
                f"{dag.dag_id} is paused with {len(others)} other unfinished run(s), such as {others[0]}, which would "
                f"start too. Unpause it, or mark them failed, at {self.cluster.url}/dags/{dag.dag_id}/runs."
            )
        self.metadata.query("close_backfills", dag=dag.dag_id)
        try:
            yield
        except KeyboardInterrupt:
            if going := self.metadata.query("unfinished_runs", dag=dag.dag_id):
                self.cluster.reporter.say(
                    f"Stopped waiting. {len(going)} run(s) of {dag.dag_id} go on in the lab: {command('status')}."
                )
            raise
        with self.metadata.connected() as metadata:
            metadata.query("close_backfills", dag=dag.dag_id)
            metadata.query("end_drain", dag=dag.dag_id)

    def create(
        self, dag_id: str, tick: Tick | None, conf: Conf, run_id: str | None = None, *, drain: bool = False
    ) -> str:
        body = {"logical_date": tick and tick.logical_date.isoformat(), "conf": conf, "drain_dag": drain}
        if tick and tick.interval_end:
            body |= {"data_interval_start": body["logical_date"], "data_interval_end": tick.interval_end.isoformat()}
        return str(self.api.call("POST", dag_path(dag_id, "dagRuns"), body | {"dag_run_id": run_id})["dag_run_id"])

    def clear(self, dag_id: str, run_id: str, tasks: list[Any] | None = None, *, then_drain: bool = False) -> None:
        """Runs the whole run again, or some tasks and their downstream, on the latest code."""
        body = {"dry_run": False, "only_failed": False, "run_on_latest_version": True}
        if tasks is None:
            self.api.call("POST", dag_path(dag_id, "dagRuns", run_id, "clear"), body)
        else:
            selection = {"dag_run_id": run_id, "task_ids": tasks, "include_downstream": True}
            self.api.call("POST", dag_path(dag_id, "clearTaskInstances"), body | selection)
        if then_drain:
            self.drain(dag_id)

    def trigger(self, dag: Dag, tick: Tick | None, conf: Conf) -> str:
        """Makes the run, or clears the one that exists for that date."""
        if tick and (existing := self._reset(dag, [tick], conf)):
            self.clear(dag.dag_id, existing[0], then_drain=dag.is_off)
            return existing[0]
        return self.create(dag.dag_id, tick, conf, drain=dag.is_off)

    def backfill(self, dag: Dag, ticks: list[Tick], conf: Conf) -> list[str]:
        dates = [tick.logical_date for tick in ticks]
        self._wait_for_earlier_runs(dag, dates)
        request = {
            "dag_id": dag.dag_id,
            "from_date": ticks[0].backfill_bound.isoformat(),
            "to_date": ticks[-1].backfill_bound.isoformat(),
            "dag_run_conf": conf,
            "reprocess_behavior": "completed",
            # The scheduler reads every active run in every pass, so runs beyond the slots only slow it.
            "max_active_runs": max(1, min(dag.max_active_runs, self.cluster.settings.slots)),
            "run_on_latest_version": True,
            "drain_dag": dag.is_off,
        }
        self.cluster.reporter.waiting(f"Creating {len(ticks)} runs")
        if conf:
            # Refuses a bad conf before any old run is touched.
            self.api.call("POST", "/api/v2/backfills/dry_run", request)
        self._reset(dag, ticks, conf)
        self.api.call("POST", "/api/v2/backfills", request)
        in_range = self.metadata.query("runs_of_dag", dag=dag.dag_id, first=dates[0], last=dates[-1])
        made = [run["run_id"] for run in in_range if run["logical_date"] in dates]
        if len(made) != len(ticks):
            logs = command("logs", service="api-server")
            raise LabError(f"Airflow made {len(made)} of the {len(ticks)} runs. See {logs}.")
        return made

    def _wait_for_earlier_runs(self, dag: Dag, dates: list[datetime]) -> None:
        """Airflow allows one backfill of a DAG at a time, and would skip dates that are running."""
        unfinished = self.metadata.query("unfinished_runs", dag=dag.dag_id)
        ahead = [run["run_id"] for run in unfinished if run["backfill_id"] or run["logical_date"] in dates]
        if not ahead:
            return
        if self.metadata.query("a_paused_backfill", dag=dag.dag_id):
            page = f"{self.cluster.url}/dags/{dag.dag_id}"
            raise LabError(f"A backfill of {dag.dag_id} is paused. Resume or cancel it at {page}.")
        self.cluster.reporter.say(f"Waiting for {len(ahead)} earlier run(s) of {dag.dag_id} to end first.")
        if dag.is_off:
            self.drain(dag.dag_id)
        wait_for_runs(self.cluster, self.metadata, dag.dag_id, ahead)
        self.metadata.query("close_backfills", dag=dag.dag_id)

    def _reset(self, dag: Dag, ticks: list[Tick], conf: Conf) -> list[str]:
        """Gives the runs that exist for these ticks the new conf and their scheduled interval. Returns their ids."""
        with self.metadata.connected() as metadata:
            return [
                run["run_id"]
                for tick in ticks
                for run in metadata.query(
                    "reset_run", dag=dag.dag_id, date=tick.logical_date, end=tick.interval_end, conf=json.dumps(conf)
                )
            ]
