"""Waits for runs to end, and says what is in the way when they cannot."""

import math
import time

from airflow_lab.airflow import advice, related
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.cluster.health import Problem, of_containers
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.hints import command
from airflow_lab.waiting import Every, wait_until

STALL_SECONDS = 3600
LOOK_AROUND_SECONDS = 3
MOST_NAMED = 4
MOST_AWAITED = 10


class Watch:
    def __init__(self, cluster: Cluster, metadata: Metadata, dag_id: str, run_ids: list[str]) -> None:
        self.cluster, self.metadata = cluster, metadata
        self.dag_id, self.run_ids = dag_id, run_ids
        self.look_around = Every(LOOK_AROUND_SECONDS)
        self.said: set[str] = set()
        self.doing = self.progress = ""
        self.progressed = time.monotonic()

    def pause(self) -> float:
        """Someone who waits for one short run notices every hundredth of a second."""
        return 0.025 if len(self.run_ids) == 1 and time.monotonic() - self.progressed < 10 else 0.15

    def count_states(self) -> dict[str, int]:
        rows = self.metadata.query("count_run_states", dag=self.dag_id, runs=self.run_ids)
        return {row["state"]: row["count"] for row in rows}

    def ended(self) -> bool:
        counts = self.count_states()
        if sum(counts.values()) < len(self.run_ids):
            raise LabError(f"A run of {self.dag_id} was deleted while this command waited for it.")
        done = counts.get("success", 0) + counts.get("failed", 0)
        if done == len(self.run_ids):
            return True
        if self.look_around.due():
            try:
                self.require_services()
                self.doing = self.describe_tasks()
                self.name_what_is_awaited()
            except LabError:
                # A DAG that was drained pauses itself as its last run ends.
                if {"queued", "running"} & self.count_states().keys():
                    raise
        self.report(done, counts.get("failed", 0))
        return False

    def report(self, done: int, failed: int) -> None:
        progress = f"{self.dag_id}: {done} of {len(self.run_ids)} done"
        if failed:
            progress += f", {failed} failed"
        if self.doing:
            progress += f" ({self.doing})"
        if progress != self.progress:
            self.progress, self.progressed = progress, time.monotonic()
        elif time.monotonic() - self.progressed > STALL_SECONDS:
            raise LabError(
                f"Nothing has changed for an hour in {self.dag_id} ({self.doing}). The runs go on in the lab."
            )
        self.cluster.reporter.waiting(progress)

    def say_once(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            self.cluster.reporter.say(message)

    def name_what_is_awaited(self) -> None:
        for message in list(related.awaited(self.cluster.url, self.metadata, self.dag_id, self.run_ids))[:MOST_AWAITED]:
            self.say_once(message)

    def require_services(self) -> None:
        services = of_containers(self.cluster, self.cluster.containers())
        working = {item.container.service for item in services if item.container and not item.problem}
        for item in (item for item in services if item.problem):
            if item.problem is not Problem.RESTARTING and not (item.container and item.container.service in working):
                raise LabError(
                    f"{item.name} is down ({item.state}). The runs go on once {command('heal')} brings it back."
                )
            self.say_once(f"{item.name} is {item.state}; still waiting.")

    def describe_tasks(self) -> str:
        """What the runs are doing. Raises if they cannot end."""
        (dag,) = self.metadata.query("dag", dag=self.dag_id)
        if dag["is_paused"] or dag["is_stale"]:
            what = "was paused" if dag["is_paused"] else "no longer imports"
            raise LabError(
                f"{self.dag_id} {what}, so its runs have stopped. Run the command again when it should go on."
            )
        tasks = self.metadata.query("unfinished_tasks", dag=self.dag_id, runs=self.run_ids)
        for task in tasks:
            if task["state"] == "scheduled" and (task["slots"] is None or 0 <= task["slots"] < task["pool_slots"]):
                lack = "does not exist" if task["slots"] is None else "has too few slots"
                raise LabError(
                    f"{task['task_id']} can never start: its pool {task['pool']!r} {lack}. "
                    "Declare it in a file that `objects` in lab.toml names."
                )
            if (
                task["state"] == "queued"
                and task["queue"] not in self.cluster.project.config.all_queues
                and task["long"]
            ):
                raise LabError(
                    f"{task['task_id']} can never start: no worker serves the queue {task['queue']!r}. "
                    + advice.for_queues(self.cluster.project, [task["queue"]])
                )
        mapped = {
            row["task_id"]: f"{row['done']} of {row['total']} done"
            for row in self.metadata.query("mapped_progress", dag=self.dag_id, runs=self.run_ids)
        }
        doing = dict.fromkeys(f"{task['task_id']} {mapped.get(task['task_id'], task['state'])}" for task in tasks)
        return ", ".join(list(doing)[:MOST_NAMED])


def wait_for_runs(cluster: Cluster, metadata: Metadata, dag_id: str, run_ids: list[str]) -> None:
    with metadata.connected() as connected:
        watch = Watch(cluster, connected, dag_id, run_ids)
        wait_until(watch.ended, seconds=math.inf, pause=watch.pause)
