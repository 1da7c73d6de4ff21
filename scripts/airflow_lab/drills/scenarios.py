"""The faults. Each is a function that runs the DAG under that fault and says whether the fault struck."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from airflow_lab.airflow import faults
from airflow_lab.airflow.faults import Fault
from airflow_lab.airflow.schedules import Tick
from airflow_lab.cluster import engine, starting
from airflow_lab.cluster.database import Row
from airflow_lab.drills import cuts
from airflow_lab.drills.workload import Workload

DEFAULT = ("rerun", "crash-after", "cut-write", "order")
ALL = (*DEFAULT, "outage")
OUTAGES = (("worker",), ("scheduler",), ("api-server",), ("redis",), ("postgres",), ("scheduler", "worker"))
DOWN_SECONDS = 2
GATE_SECONDS = 3


@dataclass(frozen=True)
class Struck:
    fired: bool
    cleared: bool
    since: datetime | None = None
    """When recovery could begin. By default, when the first try failed."""


@dataclass(frozen=True)
class Attempt:
    fault: str
    act: Callable[[], Struck] | None
    """None when the scenario cannot apply; `fault` then says why."""


@dataclass(frozen=True)
class Scenarios:
    work: Workload
    tick: Tick
    neighbour: Tick | str
    """The next or previous date, or why `order` cannot apply."""
    clean_tries: list[Row]
    clean_writes: list[str]

    def attempts(self, scenario: str) -> Iterator[Attempt]:
        listed: Iterator[Attempt] = getattr(self, scenario.replace("-", "_"))()
        return listed

    @property
    def tasks(self) -> dict[tuple[str, str], set[int]]:
        """The tasks that did work in the clean run, in order, with their map indexes."""
        found: dict[tuple[str, str], set[int]] = {}
        for task in self.clean_tries:
            if task["state"] == "success":
                found.setdefault((task["dag_id"], task["task_id"]), set()).add(task["map_index"])
        return found

    @property
    def pair(self) -> list[Tick]:
        assert isinstance(self.neighbour, Tick)
        return sorted((self.tick, self.neighbour), key=lambda tick: tick.logical_date)

    def rerun(self) -> Iterator[Attempt]:
        def act() -> Struck:
            (run_id,) = self.work.start(self.tick)
            self.work.see_through()
            before, since = len(self.work.tries()), datetime.now(UTC)
            self.work.lab.runs.clear(self.work.dag.dag_id, run_id)
            cleared = self.work.see_through()
            return Struck(len(self.work.tries()) > before, cleared, since)

        yield Attempt("cleared and run again", act)

    def crash_after(self) -> Iterator[Attempt]:
        def act(strikes: list[Fault]) -> Struck:
            with faults.arm(self.work.lab.project, strikes) as armed:
                self.work.start(self.tick)
                cleared = self.work.see_through()
                return Struck(armed.fired == len(strikes), cleared)

        for (dag_id, task_id), indexes in self.tasks.items():
            # Every instance of a mapped task is killed once, in the same run.
            strikes = [Fault(dag_id, task_id, "kill", "after", index) for index in sorted(indexes)][: faults.MOST_TIMES]
            name = task_id if dag_id == self.work.dag.dag_id else f"{dag_id}.{task_id}"
            yield Attempt(f"{name} killed" + f" ({len(strikes)} mapped)" * (len(strikes) > 1), partial(act, strikes))

    def cut_write(self) -> Iterator[Attempt]:
        warehouse = self.work.lab.cluster.superuser("warehouse")

        def act(number: int) -> Struck:
            cuts.arm(warehouse, number)
            self.work.start(self.tick)
            cleared = self.work.see_through()
            return Struck(cuts.fired(warehouse), cleared)

        if not self.clean_writes:
            yield Attempt("the run writes nothing to the warehouse", None)
        for number in cuts.sample(self.clean_writes):
            label = f"write {number} of {len(self.clean_writes)}: {self.clean_writes[number - 1]}"
            yield Attempt(label, partial(act, number))

    def one_by_one(self, ticks: list[Tick]) -> Struck:
        cleared = False
        for tick in ticks:
            self.work.start(tick)
            cleared |= self.work.see_through()
        return Struck(True, cleared)

    def together(self) -> Struck:
        """Each task waits for its twin in the other run, so that the two do their work at the same moment."""
        home, own = self.work.lab.project, [task for task in self.tasks if task[0] == self.work.dag.dag_id]
        gates = [faults.arm(home, [Fault(*task, "hold", "before")] * 2) for task in own]
        arrived: dict[int, float] = {}

        def open_gates() -> bool:
            for number, gate in enumerate(gates):
                # A pool or a limit may keep the twin from ever coming.
                if (count := gate.fired) and (
                    count == 2 or time.monotonic() > arrived.setdefault(number, time.monotonic()) + GATE_SECONDS
                ):
                    gate.release()
            return False

        self.work.start(*self.pair)
        self.work.wait(until=open_gates)
        faults.disarm(home)
        one, other = self.work.runs()[:2]
        overlapped = max(one["start_date"], other["start_date"]) < min(one["end_date"], other["end_date"])
        return Struck(overlapped, self.work.see_through())

    def order(self) -> Iterator[Attempt]:
        if isinstance(self.neighbour, str):
            yield Attempt(self.neighbour, None)
            return
        yield Attempt("two dates in reverse", partial(self.one_by_one, self.pair[::-1]))
        if self.work.dag.max_active_runs > 1:
            yield Attempt("two dates together", self.together)
        else:
            yield Attempt("two dates together: max_active_runs is 1", None)

    def outage(self) -> Iterator[Attempt]:
        for services in OUTAGES:
            act = self.lose_queue if services == ("redis",) else partial(self.kill_mid_run, services)
            yield Attempt(f"{' and '.join(services)} killed", act)

    def bring_back(self) -> datetime:
        starting.revive(self.work.lab.cluster.containers())
        since = datetime.now(UTC)
        self.work.lab.health.wait_until_ready(restarts_allowed=3)
        return since

    def kill_mid_run(self, services: tuple[str, ...]) -> Struck:
        """A task is held while the services are killed, and goes on while they are down."""
        lab, tasks = self.work.lab, list(self.tasks)
        # A worker dies with its task's work done; anything else dies with that work still to do.
        held = Fault(*tasks[len(tasks) // 2], "hold", "after" if "worker" in services else "before")
        with faults.arm(lab.project, [held]) as armed:
            self.work.start(self.tick)
            self.work.wait(until=lambda: armed.fired > 0)
            killed = armed.fired > 0 and all(map(lab.kill, services))
        faults.disarm(lab.project)
        time.sleep(DOWN_SECONDS)
        since = self.bring_back()
        return Struck(killed, self.work.see_through(), since)

    def lose_queue(self) -> Struck:
        """The workers are frozen so that a task is still in the queue when Redis dies."""
        lab = self.work.lab

        def in_queue() -> bool:
            redis = lab.cluster.select("redis")[0].id
            length = engine.docker(
                "exec", redis, "redis-cli", "-a", lab.cluster.identity.password("redis"), "llen", "default"
            )
            return length.strip() != "0"

        engine.each("pause", [worker.id for worker in lab.cluster.select("worker")])
        try:
            # A worker's last request for a task stays open for a second.
            time.sleep(1.5)
            self.work.start(self.tick)
            self.work.wait(until=in_queue)
            lost = in_queue() and bool(lab.kill("redis"))
        finally:
            since = self.bring_back()
        return Struck(lost, self.work.see_through(), since)
