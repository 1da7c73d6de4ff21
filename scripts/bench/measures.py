"""One round on one side: each measure, in an order that lets one cluster serve them all."""

import random
import statistics
import time
from collections.abc import Callable
from functools import partial

from airflow_lab.airflow.api import dag_path
from airflow_lab.cluster import engine
from bench.sides import Side, Stock, wait_for

# Name: (unit, target for stock over lab).
MEASURES = {
    "first-start": ("s", 5),
    "trigger": ("s", 4),
    "backfill": ("s", 4),
    "backfill-same-dag": ("s", 2),
    "memory": ("MiB", 2),
    "idle-cpu": ("%", 3),
    "restart": ("s", 6),
    "edit": ("s", 30),
    "recovery": ("s", 18),
    "down": ("s", 5),
}
# One whole period of the baseline's health checks.
IDLE_SECONDS = 30


def timed(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def read_cgroups(side: Side, *files: str) -> list[list[str]]:
    """The first of these files that exists, as words, for each container: cgroup v2 and v1 name them differently."""
    running = [container for container in engine.containers(side.name) if container.running]
    script = " || ".join(f"cat /sys/fs/cgroup/{file} 2>/dev/null" for file in files)
    return [engine.docker("exec", container.id, "sh", "-c", script).split() for container in running]


def memory(side: Side) -> float:
    """Resident memory that is not file cache, with shared pages counted once."""
    total = 0
    for words in read_cgroups(side, "memory.stat", "memory/memory.stat"):
        stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        total += stat.get("anon", stat.get("rss", 0)) + stat["shmem"]
    return total / 1024**2


def idle_cpu(side: Side) -> float:
    def used() -> float:
        return sum(
            int(words[1]) / 1e6 if words[0] == "usage_usec" else int(words[0]) / 1e9
            for words in read_cgroups(side, "cpuacct/cpuacct.usage", "cpu.stat")
        )

    time.sleep(3)
    began, before = time.monotonic(), used()
    time.sleep(IDLE_SECONDS)
    seconds = time.monotonic() - began
    return 100 * (used() - before) / seconds


def trigger(side: Side) -> float:
    times = []
    for _ in range(5):
        # At a random point of the scheduler's sleep.
        time.sleep(random.random())
        times.append(timed(partial(side.trigger, "three_tasks")))
    return statistics.median(times)


def edit(side: Side) -> float:
    """A task is renamed a few seconds after the last change showed, as when someone works on a DAG."""
    path = side.project.dags / "bench_probes.py"
    original = path.read_text()

    def save(name: str) -> None:
        path.write_text(original.replace("@task\n    def step", f"@task(task_id={name!r})\n    def step"))
        wait_for("the edit", lambda: side.api.call("GET", dag_path("three_tasks", "tasks", name)))

    save("first")
    time.sleep(1 + random.random())
    return timed(partial(save, "second"))


def recovery(side: Side) -> float:
    """The worker is started again at once, as a supervisor would."""
    side.submit("interrupted")
    wait_for("the task to start", (side.project.data / "working").exists)
    time.sleep(2)

    def kill_and_recover() -> None:
        workers = [container.id for container in engine.containers(side.name) if container.service == "worker"]
        engine.each("kill", workers)
        engine.each("start", workers)
        side.wait("interrupted", 0.2)

    return timed(kill_and_recover)


def start_and_run(side: Side) -> None:
    side.start()
    side.trigger("three_tasks")


def take(side: Side, wanted: set[str]) -> dict[str, float]:
    found = {"first-start": timed(partial(start_and_run, side))}
    if "trigger" in wanted:
        found["trigger"] = trigger(side)
    if wanted & {"backfill", "backfill-same-dag", "memory"}:
        found["backfill"] = found["backfill-same-dag"] = timed(partial(side.backfill, "taxi_daily"))
        found["memory"] = memory(side)
    if "backfill" in wanted and isinstance(side, Stock):
        found["backfill"] = timed(partial(side.backfill, "tutorial"))
    for name, measure in (("idle-cpu", idle_cpu), ("edit", edit), ("recovery", recovery)):
        if name in wanted:
            found[name] = measure(side)
    if wanted & {"down", "restart"}:
        found["down"] = timed(side.stop)
    if "restart" in wanted:
        found["restart"] = timed(partial(start_and_run, side))
    return {name: value for name, value in found.items() if name in wanted}
