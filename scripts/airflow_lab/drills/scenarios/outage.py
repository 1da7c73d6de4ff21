"""outage: services are killed in the middle of a run, and brought back."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from airflow_lab.airflow import faults
from airflow_lab.airflow.faults import Fault
from airflow_lab.cluster import engine, starting
from airflow_lab.drills.runner import Struck
from airflow_lab.drills.scenarios.scenario import Attempt, Baseline
from airflow_lab.lab import Lab

OUTAGES = (("worker",), ("scheduler",), ("api-server",), ("redis",), ("postgres",), ("scheduler", "worker"))
DOWN_SECONDS = 2


def bring_back(lab: Lab) -> datetime:
    starting.revive(lab.cluster.containers())
    since = datetime.now(UTC)
    lab.health.wait_until_ready(restarts_allowed=3)
    return since


def kill_mid_run(base: Baseline, services: tuple[str, ...]) -> Struck:
    """A task is held while the services are killed, and goes on while they are down."""
    work, lab, tasks = base.work, base.work.lab, list(base.tasks)
    # A worker dies with its task's work done; anything else dies with that work still to do.
    held = Fault(*tasks[len(tasks) // 2], "hold", "after" if "worker" in services else "before")
    with faults.arm(lab.project, [held]) as armed:
        work.start(base.tick)
        work.wait(until=lambda: armed.fired > 0)
        killed = armed.fired > 0 and all(map(lab.kill, services))
    faults.disarm(lab.project)
    time.sleep(DOWN_SECONDS)
    since = bring_back(lab)
    return Struck(killed, work.see_through(), since)


def lose_queue(base: Baseline) -> Struck:
    """The workers are paused, so that a task is still in the queue when Redis dies."""
    work, cluster = base.work, base.work.lab.cluster
    redis = ("exec", cluster.running("redis").id, "redis-cli", "-a", cluster.identity.password("redis"))

    def in_queue() -> bool:
        return any(engine.docker(*redis, "llen", queue).strip() != "0" for queue in cluster.project.config.all_queues)

    engine.each("pause", [worker.id for worker in cluster.select("worker")])
    try:
        # A worker's last request for a task stays open for a second.
        time.sleep(1.5)
        work.start(base.tick)
        work.wait(until=in_queue)
        lost = in_queue() and bool(cluster.kill("redis"))
    finally:
        since = bring_back(work.lab)
    return Struck(lost, work.see_through(), since)


def outage(base: Baseline) -> Iterator[Attempt]:
    for services in OUTAGES:
        act = partial(lose_queue, base) if services == ("redis",) else partial(kill_mid_run, base, services)
        yield Attempt(f"{' and '.join(services)} killed", act, (base.tick,))
