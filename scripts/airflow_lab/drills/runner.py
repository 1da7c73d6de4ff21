"""Plays one run of the DAG from the starting state, and collects all that it left behind."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from airflow_lab.drills.checker.rules import State
from airflow_lab.drills.ground import Checkpoint, Ground
from airflow_lab.drills.workload import TimedOut, Workload
from airflow_lab.sandbox import traffic
from airflow_lab.stores.contents import Scratch
from airflow_lab.stores.store import Try, Write


@dataclass(frozen=True)
class Struck:
    """What a fault did."""

    fired: bool
    cleared: bool = False
    """Retries ran out, so the failed tasks were cleared once."""
    since: datetime | None = None
    """When recovery could begin. By default, when the first try failed."""


@dataclass
class Played:
    state: State
    struck: Struck
    error: str | None
    timed_out: bool
    tries: list[Try]
    ended: datetime | None
    """When the last DAG run ended, if all did."""
    stopped: dict[str, str]
    """What tasks tried to reach and could not, each with its explanation."""
    notices: list[str]
    not_judged: list[str]
    writes: list[Write] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    empty_replies: list[str] = field(default_factory=list)
    """HTTP writes for which the project declares no reply."""
    calls: set[str] = field(default_factory=set)
    repeats_in_doubt: dict[str, str] = field(default_factory=dict)


@dataclass
class Runner:
    ground: Ground
    work: Workload
    start: Checkpoint
    scratch: Scratch
    logs: Path
    plays: int = 0

    def play(self, label: str, act: Callable[[], Struck]) -> Played:
        ground, gateway = self.ground, self.ground.sandbox.gateway
        label = ground.sandbox.mask(label)
        ground.lab.reporter.waiting(f"{self.work.dag.dag_id}: {label}")
        ground.restore(self.start)
        mark, began, timed_out = gateway.mark(), datetime.now(UTC), False
        try:
            struck, error = act(), self.work.error()
        except TimedOut as problem:
            struck, error, timed_out = Struck(True), str(problem), True
        finally:
            self.keep_logs(label)
        events, ends = gateway.events_since(mark), [run["end_date"] for run in self.work.runs()]
        played = Played(
            State({}, began, datetime.now(UTC)),
            struck,
            error,
            timed_out,
            self.work.tries(),
            ended=max(ends) if ends and all(ends) else None,
            stopped=traffic.stopped(ground.lab.project, events),
            reads=traffic.reads(events),
            empty_replies=traffic.empty_replies(events),
            notices=traffic.notices(events),
            not_judged=[f"whatever was sent to {place} (open)" for place in traffic.opened(events)],
        )
        # A task that is still running may hold a lock that reading would wait for.
        for store in () if timed_out else ground.stores:
            seen = store.see(self.scratch, played.tries)
            played.state.snapshot.update(seen.snapshot)
            played.writes += seen.writes
            played.not_judged += seen.not_judged
            played.notices += seen.notices
            played.calls |= seen.calls
            played.repeats_in_doubt |= seen.repeats_in_doubt
        played.writes.sort(key=lambda write: write.time)
        return played

    def keep_logs(self, label: str) -> None:
        self.plays += 1
        folder = self.logs / f"{self.plays:02}-{re.sub(r'[^A-Za-z0-9_]+', '-', label)[:80]}"
        source = self.ground.lab.project.logs
        for log in source.glob("dag_id=*/**/*.log"):
            copy = folder / log.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(self.ground.sandbox.mask(log.read_text(errors="replace")))
