"""Runs the DAG under test to its end, with whatever it spawns, as an operator would see it through."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from airflow_lab.airflow import outcome
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.airflow.parsing import Dag
from airflow_lab.airflow.schedules import Tick
from airflow_lab.cluster.database import Row
from airflow_lab.cluster.health import Problem, of_containers
from airflow_lab.lab import Lab
from airflow_lab.sandbox.gateway import Gateway
from airflow_lab.stores.store import Task, Try
from airflow_lab.waiting import Every, wait_until


class TimedOut(Exception):
    """The runs did not end in time."""


@dataclass
class Workload:
    lab: Lab
    gateway: Gateway
    dag: Dag
    conf: dict[str, Any]
    timeout: float
    after_run: int = 0
    """Runs up to this id belong to the starting state."""
    callbacks_seen: float = 0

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
        """Until every run and every callback has ended, or something else has happened first."""
        ask_docker = Every(10)

        def ended() -> bool:
            if ask_docker.due():
                self.require_services()
            return until() or self.has_settled(metadata)

        with self.lab.metadata.connected() as metadata:
            if wait_until(ended, seconds=self.timeout, pause=0.04):
                return
        waiting = [one for one in self.tries() if one.is_latest and not one.ended]
        where = f" ({waiting[0].task} is {waiting[0].state})" if waiting else ""
        raise TimedOut(f"The run had not ended after {self.timeout:.0f} s{where}.")

    def has_settled(self, metadata: Metadata) -> bool:
        """lab_runtime/executor.py writes the note that this reads."""
        scheduler = json.loads((self.lab.project.shared / "scheduler.json").read_text())
        if unfinished := metadata.query("dags_with_unfinished_runs"):
            for dag in unfinished:
                if dag["is_paused"]:
                    self.lab.runs.drain(dag["dag_id"])
            return False
        # Only a pass that began after the last run's end has made the runs and callbacks that follow from it.
        ends = [
            run["end_date"].timestamp() for run in metadata.query("runs_after", run=self.after_run) if run["end_date"]
        ]
        if scheduler["last_pass_began"] < max(ends, default=0) or self.gateway.tasks_alive():
            return False
        if owed := {file: sent for file, sent in scheduler["callbacks"].items() if sent > self.callbacks_seen}:
            self.wait_for_callbacks(metadata, set(owed))
            self.callbacks_seen = max(owed.values())
            return False
        return True

    def wait_for_callbacks(self, metadata: Metadata, files: set[str]) -> None:
        """The DAG processor does one thing at a time with a file, callbacks first. So a later parse shows their end."""
        wait_until(lambda: not metadata.query("a_waiting_callback"), seconds=self.timeout, pause=0.02)
        taken, ask_again = time.monotonic(), Every(0.2)

        def parsed_since() -> bool:
            parsed = metadata.query("parsed_files")
            left = files - {row["file"] for row in parsed if row["age"] < time.monotonic() - taken}
            if left and ask_again.due():
                metadata.query("request_parse", files=sorted(left))
            return not left

        if not wait_until(parsed_since, seconds=self.timeout, pause=0.04):
            raise TimedOut(f"The run's callbacks had not ended after {self.timeout:.0f} s.")

    def require_services(self) -> None:
        for item in of_containers(self.lab.cluster, self.lab.cluster.containers()):
            if item.problem not in (None, Problem.RESTARTING):
                raise self.lab.health.error_with_log(item, f"of the sandbox is {item.state}")

    def runs(self) -> list[Row]:
        return self.lab.metadata.query("runs_after", run=self.after_run)

    def tries(self) -> list[Try]:
        """Every try that reached a worker, in the order that they started."""
        rows = self.lab.metadata.query("tries_after", run=self.after_run)
        return [Try(Task(row.pop("dag_id"), row.pop("task_id"), row.pop("map_index")), **row) for row in rows]

    def see_through(self) -> bool:
        """Waits, and where retries ran out, clears the failed tasks and their downstream once. Says if it did."""
        self.wait()
        failed = self.lab.metadata.query("failed_tasks_after", run=self.after_run)
        for (dag_id, run_id), tasks in groupby(failed, lambda task: (task["dag_id"], task["run_id"])):
            names = [one["task_id"] if one["map_index"] < 0 else [one["task_id"], one["map_index"]] for one in tasks]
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
