"""The end states that trials must match, each with the rules that its clean runs taught."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airflow_lab import dates
from airflow_lab.airflow.schedules import Tick
from airflow_lab.drills.checker import comparison, rules
from airflow_lab.drills.checker.rules import Rules
from airflow_lab.drills.runner import Played, Runner, Struck
from airflow_lab.project.config import FILE, Drill
from airflow_lab.stores.contents import Snapshot

# Times that are written to the second must differ between two clean runs.
LEAST_SECONDS_APART = 1.1


class CannotTell(Exception):
    """There is no right end state to compare with."""


@dataclass
class Reference:
    dates: tuple[Tick, ...]
    clean: list[Played]
    rules: Rules


class References:
    def __init__(self, runner: Runner, declared: Drill, *, record: bool) -> None:
        self.runner, self.declared, self.record = runner, declared, record
        self.start: Snapshot = {}
        for store in runner.ground.stores:
            self.start |= store.saved(runner.start.name, runner.scratch)
        self.known: dict[tuple[Tick, ...], Reference] = {}
        self.all_runs: list[Played] = []
        self.recorded: list[Path] = []
        self.may_renumber = True

    def of(self, ticks: tuple[Tick, ...]) -> Reference:
        if ticks not in self.known:
            self.known[ticks] = self.learn(ticks)
        return self.known[ticks]

    def learn(self, ticks: tuple[Tick, ...]) -> Reference:
        if self.record:
            self.run_and_record(ticks)
        first = self.clean_run(ticks, "clean run 1")
        time.sleep(max(0, LEAST_SECONDS_APART - (first.state.ended - first.state.started).total_seconds()))
        # Starts the sequences at other values, to reveal columns derived from them. If the DAG then fails, or
        # leaves other numbers of rows, it relies on where they start: runs again without that.
        if self.may_renumber:
            with suppress(CannotTell):
                clean = [first, self.clean_run(ticks, "clean run 2", renumber=True)]
                if not (learnt := self.rules_from(ticks, clean)).unsteady:
                    return Reference(ticks, clean, learnt)
            self.may_renumber = False
        clean = [first, self.clean_run(ticks, "clean run 2")]
        return Reference(ticks, clean, self.rules_from(ticks, clean))

    def run_and_record(self, ticks: tuple[Tick, ...]) -> None:
        """Nothing is learnt from this run: it sees the real tokens, which later runs see replaced."""
        sandbox = self.runner.ground.sandbox
        with sandbox.allowing(recording=True):
            try:
                self.clean_run(ticks, "clean run, recording")
            finally:
                self.recorded += sandbox.gateway.save_recordings()

    def confirm(self, reference: Reference) -> None:
        """Runs cleanly once more. If that differs, as across midnight, the rules are learnt again."""
        fresh = self.clean_run(reference.dates, "clean run, to confirm", renumber=self.may_renumber)
        if comparison.compare(self.runner.scratch, reference.rules, reference.clean[0].state, fresh.state):
            reference.clean.append(fresh)
            reference.rules = self.rules_from(reference.dates, reference.clean)

    def rules_from(self, ticks: tuple[Tick, ...], clean: list[Played]) -> Rules:
        ignore = [*self.declared.ignore, *self.runner.ground.lab.example.not_compared]
        if len(ticks) > 1:
            # These are meant to hold whatever the last run left.
            ignore += [
                *self.declared.snapshots,
                *(name for store in self.runner.ground.stores for name in store.cursors),
            ]
        return rules.learn(self.runner.scratch, self.start, [played.state for played in clean], ignore)

    def clean_run(self, ticks: tuple[Tick, ...], label: str, *, renumber: bool = False) -> Played:
        def act() -> Struck:
            if renumber:
                self.runner.ground.each_store(lambda store: store.renumber())
            for tick in ticks:
                self.runner.work.start(tick)
                self.runner.work.wait()
            return Struck(True)

        self.all_runs.append(played := self.runner.play(label if len(ticks) == 1 else f"{label}, two dates", act))
        if played.error:
            when = " and ".join(dates.show(tick.logical_date) for tick in ticks)
            hint = f"\nIf each date needs its own input, declare it under `files` in {FILE}." if len(ticks) > 1 else ""
            if played.empty_replies:
                hint += (
                    f"\nThese got an empty reply: {', '.join(played.empty_replies[:3])}. Under the host in {FILE}, "
                    "`replies` can give one, and `reads` marks a POST that changes nothing, such as a login."
                )
            raise CannotTell(f"With no fault at all, the DAG fails for {when}: {played.error}{hint}")
        return played
