"""order: two dates run in reverse, and then together, as a backfill may run them."""

import time
from collections.abc import Iterator
from functools import partial

from airflow_lab.airflow import faults
from airflow_lab.airflow.faults import Fault
from airflow_lab.airflow.schedules import Tick
from airflow_lab.drills.runner import Struck
from airflow_lab.drills.scenarios.scenario import Attempt, Baseline, NotApplicable

# A pool or a limit may keep a task's twin from ever coming.
WAIT_FOR_TWIN_SECONDS = 3
REVERSED = (
    "The result depends on which date ran last: a run deletes or overwrites what belongs to other dates. "
    "If that is meant, list it under `snapshots` in lab.toml."
)
TOGETHER = "Runs get in each other's way: give each run its own staging path or table, or set max_active_runs=1."


def one_by_one(base: Baseline, ticks: tuple[Tick, ...]) -> Struck:
    cleared = False
    for tick in ticks:
        base.work.start(tick)
        cleared |= base.work.see_through()
    return Struck(True, cleared)


def together(base: Baseline, ticks: tuple[Tick, ...]) -> Struck:
    """Each task waits for its twin in the other run, so that the two do their work at the same moment."""
    work, project = base.work, base.work.lab.project
    gates = [
        faults.arm(project, [Fault(*task, "hold", "before")] * 2) for task in base.tasks if task[0] == work.dag.dag_id
    ]
    first_arrival: dict[int, float] = {}

    def open_gates() -> bool:
        for number, gate in enumerate(gates):
            if arrived := gate.fired:
                waited = time.monotonic() - first_arrival.setdefault(number, time.monotonic())
                if arrived == 2 or waited > WAIT_FOR_TWIN_SECONDS:
                    gate.release()
        return False

    work.start(*ticks)
    work.wait(until=open_gates)
    faults.disarm(project)
    one, other = work.runs()[:2]
    overlapped = max(one["start_date"], other["start_date"]) < min(one["end_date"], other["end_date"])
    return Struck(overlapped, work.see_through())


def order(base: Baseline) -> Iterator[Attempt | NotApplicable]:
    if isinstance(base.neighbour, str):
        yield NotApplicable(base.neighbour)
        return
    pair = tuple(sorted((base.tick, base.neighbour), key=lambda tick: tick.logical_date))
    yield Attempt("two dates in reverse", partial(one_by_one, base, pair[::-1]), pair, cause=REVERSED)
    if base.work.dag.max_active_runs > 1:
        yield Attempt("two dates together", partial(together, base, pair), pair, cause=TOGETHER)
    else:
        yield NotApplicable("two dates together: max_active_runs is 1")
