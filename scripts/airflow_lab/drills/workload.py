"""Runs the DAG under test to its end, with whatever it spawns, as an operator would see it through."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from airflow_lab import health
from airflow_lab.api import dag_path
from airflow_lab.code import Dag
from airflow_lab.database import Row, fetch
from airflow_lab.lab import Lab
from airflow_lab.runs import launch, outcome
from airflow_lab.runs.ticks import Tick

UNFINISHED = """
    SELECT DISTINCT dag_id, is_paused FROM dag_run JOIN dag USING (dag_id) WHERE state IN ('queued', 'running')
"""
NEW_RUNS = "SELECT dag_id, run_id, state, start_date, end_date FROM dag_run WHERE id > %s ORDER BY id"
TRIES = """
    SELECT dag_id, run_id, task_id, region_index AS map_index, t.state,
        coalesce(working_set, false) AS current, t.end_date
    FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
    WHERE r.id > %s AND coalesce(hostname, '') <> '' ORDER BY t.start_date
"""
# Work that follows a run's end: runs that an asset starts, and callbacks.
FOLLOWS = """
    SELECT 1 FROM asset_dag_run_queue
    UNION ALL
    SELECT 1 FROM dag_run r JOIN serialized_dag s ON s.dag_version_id = r.created_dag_version_id
    WHERE r.id > %s AND s.data::text LIKE '%%has_on_success_callback": true%%'
"""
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
            self.lab.api.call("PATCH", dag_path(self.dag.dag_id), {"is_paused": True})
        run_ids = [
            # The same id every time, since a DAG may well write it into its data.
            launch.create(self.lab, self.dag.dag_id, tick, self.conf, f"drill__{tick.logical_date.isoformat()}")
            for tick in ticks
        ]
        launch.drain(self.lab, self.dag.dag_id)
        return run_ids

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Until every run has ended, or something else has happened first."""
        started = looked = time.monotonic()
        quiet_since = None
        with self.lab.metadata.session() as cursor:
            while not until():
                now, unfinished = time.monotonic(), fetch(cursor, UNFINISHED)
                if unfinished:
                    quiet_since = None
                elif (
                    not fetch(cursor, FOLLOWS, [self.after_run])
                    or now - (quiet_since := quiet_since or now) > FOLLOW_SECONDS
                ):
                    return
                for row in unfinished:
                    if row["is_paused"]:
                        launch.drain(self.lab, row["dag_id"])
                if now - started > self.timeout:
                    waiting = [task for task in self.tries() if task["current"] and not task["end_date"]]
                    where = f" ({waiting[0]['task_id']} is {waiting[0]['state']})" if waiting else ""
                    raise Stuck(f"the run had not ended after {self.timeout:.0f} s{where}")
                if now - looked > 10:
                    looked = now
                    for item in health.of_containers(self.lab, self.lab.containers()):
                        if item.problem and item.problem != "restarting":
                            raise health.with_log(self.lab, item, f"of the drill's own lab is {item.problem}")
                time.sleep(0.04)

    def runs(self) -> list[Row]:
        return self.lab.metadata.rows(NEW_RUNS, [self.after_run])

    def tries(self) -> list[Row]:
        """Every try that reached a worker, in the order that they started."""
        return self.lab.metadata.rows(TRIES, [self.after_run])

    def failed_tasks(self) -> list[Row]:
        return self.lab.metadata.rows(
            """SELECT dag_id, run_id, task_id, region_index AS map_index FROM task_instance t
               JOIN dag_run r USING (dag_id, run_id)
               WHERE r.id > %s AND working_set AND t.state = 'failed' ORDER BY r.id""",
            [self.after_run],
        )

    def see_through(self) -> bool:
        """Waits, and where retries ran out, clears the failed tasks and their downstream once. Says if it did."""
        self.wait()
        failed = self.failed_tasks()
        for (dag_id, run_id), tasks in groupby(failed, lambda task: (task["dag_id"], task["run_id"])):
            names = [
                task["task_id"] if task["map_index"] < 0 else [task["task_id"], task["map_index"]] for task in tasks
            ]
            launch.clear(self.lab, dag_id, run_id, names)
        if failed:
            self.wait()
        return bool(failed)

    def error(self) -> str | None:
        """Why some run or task did not succeed."""
        for run in self.runs():
            (ended,) = outcome.read(self.lab, run["dag_id"], [run["run_id"]]).runs
            # A clean-up task with trigger_rule="all_done" makes a run green whatever failed before it.
            if ended.error:
                return ended.error
        return None
