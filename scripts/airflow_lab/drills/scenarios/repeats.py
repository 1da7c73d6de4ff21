"""Scenarios in which finished work is done again."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

from airflow_lab.airflow import faults
from airflow_lab.airflow.faults import Fault
from airflow_lab.drills.runner import Struck
from airflow_lab.drills.scenarios.scenario import Attempt, Baseline, NotApplicable
from airflow_lab.sandbox import clock
from airflow_lab.stores.store import Task

# Another day, week and month, whatever today is.
LATE = timedelta(days=35)


def run_twice(base: Baseline, second_time: AbstractContextManager[None]) -> Struck:
    work = base.work
    (run_id,) = work.start(base.tick)
    work.see_through()
    before, since = len(work.tries()), datetime.now(UTC)
    with second_time:
        work.lab.runs.clear(work.dag.dag_id, run_id)
        cleared = work.see_through()
    return Struck(len(work.tries()) > before, cleared, since)


def rerun(base: Baseline) -> Iterator[Attempt]:
    yield Attempt("cleared and run again", lambda: run_twice(base, nullcontext()), (base.tick,))


def late_rerun(base: Baseline) -> Iterator[Attempt | NotApplicable]:
    def act() -> Struck:
        return run_twice(base, clock.ahead(base.work.lab.cluster, LATE))

    if base.is_periodic:
        yield Attempt(f"run again {LATE.days} days later", act, (base.tick,), clock_ahead=LATE)
    else:
        yield NotApplicable("the DAG has no schedule")


def crash_after(base: Baseline) -> Iterator[Attempt]:
    def act(strikes: list[Fault]) -> Struck:
        with faults.arm(base.work.lab.project, strikes) as armed:
            base.work.start(base.tick)
            cleared = base.work.see_through()
            return Struck(armed.fired == len(strikes), cleared)

    for (dag_id, task_id), indexes in base.tasks.items():
        # Every instance of a mapped task is killed once, in the same run.
        strikes = [Fault(dag_id, task_id, "kill", "after", index) for index in indexes][: faults.MOST_TIMES]
        mapped = f" ({len(strikes)} mapped)" if len(strikes) > 1 else ""
        fault = f"{base.name_of(Task(dag_id, task_id))} killed{mapped}"
        yield Attempt(fault, partial(act, strikes), (base.tick,), Task(dag_id, task_id, indexes[0]))
