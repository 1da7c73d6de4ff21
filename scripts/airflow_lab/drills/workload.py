"""Runs the DAG under test to its end, with whatever it spawns, as an operator would see it through."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from airflow_lab.airflow import outcome
from airflow_lab.airflow.parsing import Dag
from airflow_lab.airflow.schedules import Tick
from airflow_lab.cluster.database import Row
from airflow_lab.cluster.health import Problem, of_containers
from airflow_lab.lab import Lab
from airflow_lab.waiting import Every, wait_until

FOLLOW_SECONDS = 2.5


class Stuck(Exception):
    """The runs did not end in time."""


@dataclass
class Workload:
    lab: Lab
    dag: Dag
    conf: dict[str, Any]
    timeout: float
    after_run: int = 0
    """Runs up to this id belong to the starting state."""

    def start(self, *ticks: Tick) -> list[str]:
        """Several runs are made while the DAG is paused, so that they start in one scheduler pass."""
        if len(ticks) > 1:
            self.lab.api.set_paused(self.dag.dag_id, True)
        run_ids = [
            # The same id every time, since a DAG may well write it into its data.
            self.lab.runs.create(self.dag.dag_id, tick, self.conf, f"drill__{tick.logical_date.isoformat()}")
            for tick in ticks
        ]
        self.lab.runs.drain(self.dag.dag_id)
        return run_ids

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Until every run has ended, or something else has happened first."""
        quiet_since, ask_docker = None, Every(10)

        def ended() -> bool:
            nonlocal quiet_since
            if until():
                return True
            if not (unfinished := metadata.query("dags_with_unfinished_runs")):
                quiet_since = quiet_since or time.monotonic()
                follows = metadata.query("work_that_follows", run=self.after_run)
                return not follows or time.monotonic() - quiet_since > FOLLOW_SECONDS
            quiet_since = None
            for row in unfinished:
                if row["is_paused"]:
                    self.lab.runs.drain(row["dag_id"])
            if ask_docker.due():
                self.require_services()
            return False

        with self.lab.metadata.connected() as metadata:
            if wait_until(ended, seconds=self.timeout, pause=0.04):
                return
        waiting = [task for task in self.tries() if task["current"] and not task["end_date"]]
        where = f" ({waiting[0]['task_id']} is {waiting[0]['state']})" if waiting else ""
        raise Stuck(f"the run had not ended after {self.timeout:.0f} s{where}")

    def require_services(self) -> None:
        for item in of_containers(self.lab.cluster, self.lab.cluster.containers()):
            if item.problem not in (None, Problem.RESTARTING):
                raise self.lab.health.error_with_log(item, f"of the sandbox is {item.state}")

    def runs(self) -> list[Row]:
        return self.lab.metadata.query("runs_after", run=self.after_run)

    def tries(self) -> list[Row]:
        """Every try that reached a worker, in the order that they started."""
        return self.lab.metadata.query("tries_after", run=self.after_run)

    def see_through(self) -> bool:
        """Waits, and where retries ran out, clears the failed tasks and their downstream once. Says if it did."""
        self.wait()
        failed = self.lab.metadata.query("failed_tasks_after", run=self.after_run)
        for (dag_id, run_id), tasks in groupby(failed, lambda task: (task["dag_id"], task["run_id"])):
            names = [
                task["task_id"] if task["map_index"] < 0 else [task["task_id"], task["map_index"]] for task in tasks
            ]
            self.lab.runs.clear(dag_id, run_id, names)
        if failed:
            self.wait()
        return bool(failed)

    def error(self) -> str | None:
        """Why some run or task did not succeed."""
        for run in self.runs():
            (ended,) = outcome.read(self.lab.project, self.lab.metadata, run["dag_id"], [run["run_id"]]).runs
            # A clean-up task with trigger_rule="all_done" makes a run green whatever failed before it.
            if ended.error:
                return ended.error
        return None
