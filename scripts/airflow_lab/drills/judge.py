"""Drills one DAG: learns its right end state, then judges each fault's end state against it."""

import copy
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from airflow_lab import dates
from airflow_lab.airflow import schedules
from airflow_lab.airflow.schedules import Tick
from airflow_lab.cluster.database import Row
from airflow_lab.drills import cuts, planning
from airflow_lab.drills.comparison import Checker
from airflow_lab.drills.report import FAIL, INCONCLUSIVE, NOT_APPLICABLE, DagReport, Trial, likely_cause
from airflow_lab.drills.scenarios import Attempt, Scenarios, Struck
from airflow_lab.drills.snapshots import Recorder, Snapshot
from airflow_lab.drills.stage import Checkpoint
from airflow_lab.drills.workload import Stuck, Workload
from airflow_lab.errors import BrokenDag, LabError
from airflow_lab.hints import line, option
from airflow_lab.lab import Lab
from airflow_lab.project.config import FILE, Drill

# A faulty run may take this much longer than a clean one before it counts as stuck.
PATIENCE_FACTOR, PATIENCE_SECONDS = 5, 120


class CannotTell(Exception):
    """There is no right end state to compare with."""


@dataclass(frozen=True)
class Reference:
    """A right end state, the checker that knows what varies in it, and how to reach it again."""

    snapshot: Snapshot
    checker: Checker
    ticks: list[Tick]


class Judge:
    def __init__(self, origin: Lab, lab: Lab, report: DagReport, declared: Drill, tick: Tick, logs: Path) -> None:
        self.origin, self.lab = origin, lab
        self.declared, self.tick = declared, tick
        self.report, self.logs = report, logs
        self.began, self.may_skew = datetime.now(UTC), True
        self.warehouse = lab.cluster.superuser("warehouse")
        self.recorder = Recorder(lab.project.root / f"snapshots-{report.dag}")

    def run(self, names: tuple[str, ...]) -> None:
        """Whatever goes wrong, the trials so far stay in the report."""
        with closing(self.recorder.db), self.inconclusive_on_error("clean"):
            scenarios, reference = self.learn(names)
            for name in names:
                with self.inconclusive_on_error(name):
                    attempts = list(scenarios.attempts(name))
                    in_order = name == "order" and attempts[0].act
                    own = self.order_reference(scenarios, reference) if in_order else reference
                    for attempt in attempts:
                        self.report.trials.append(self.judge(name, attempt, own))
            self.report.left_out += reference.checker.left_out(reference.snapshot)
            self.note_unsteady(reference.checker)
            if not self.wrote_data:
                raise CannotTell(f"The run for {self.report.date} wrote no rows. Name a DATE that has data.")

    @contextmanager
    def inconclusive_on_error(self, scenario: str) -> Iterator[None]:
        try:
            yield
        except (CannotTell, LabError, Stuck) as problem:
            hint = f"\nIt imports in your lab, so it may need something from `carry` in {FILE}."
            note = self.lab.cluster.redact(str(problem)) + hint * isinstance(problem, BrokenDag)
            self.report.trials.append(Trial(scenario, "no fault", INCONCLUSIVE, note=note))

    def learn(self, names: tuple[str, ...]) -> tuple[Scenarios, Reference]:
        self.lab.reporter.waiting(f"{self.report.dag}: preparing")
        dag = self.lab.refresh(self.report.dag)
        neighbour = planning.neighbour(self.lab, dag, self.tick) if "order" in names else "not asked for"
        planning.prepare(self.origin, self.lab, dag, [self.tick, *([neighbour] if isinstance(neighbour, Tick) else [])])
        self.start = Checkpoint.save(self.lab, "start")
        self.work = Workload(self.lab, dag, self.declared.conf, self.declared.timeout, self.start.newest["run"])
        before = self.recorder.record(replace(self.warehouse, name="start"), self.start.files, lasting=True)

        began = time.monotonic()
        first = self.clean([self.tick], "clean run 1")
        took = time.monotonic() - began
        scenarios = Scenarios(self.work, self.tick, neighbour, self.work.tries(), cuts.writes(self.warehouse))
        for sleeper in self.lab.metadata.query("dags_not_woken_by_assets", event=self.start.newest["event"]):
            self.report.left_out.append(
                f"runs of {sleeper['dag_id']} (it also has a time schedule: drill it by itself)"
            )
        self.work.timeout = PATIENCE_SECONDS + PATIENCE_FACTOR * took
        # Times that are written to the second must differ between the two.
        time.sleep(max(0, 1.1 - took))
        checker = self.second_clean_run(first)

        self.report.compared = sorted(checker.groups(first))
        changes = checker.differences(before, first)
        self.report.changed = [difference.name for difference in changes]
        self.wrote_data = any(difference.has_data for difference in changes)
        if not changes and not checker.unsteady:
            why = self.why_nothing_changed(scenarios.clean_tries)
            raise CannotTell(f"The run for {self.report.date} changed nothing in the warehouse or under data/. {why}")
        return scenarios, Reference(first, checker, [self.tick])

    def second_clean_run(self, first: Snapshot) -> Checker:
        """With its sequences elsewhere, unless the DAG relies on where they start."""
        checker = Checker(self.recorder.db, self.declared.ignore)
        with suppress(CannotTell):
            checker.learn(first, self.clean([self.tick], "clean run 2", skew=True))
            if not checker.unsteady:
                return checker
        self.may_skew, checker = False, Checker(self.recorder.db, self.declared.ignore)
        checker.learn(first, self.clean([self.tick], "clean run 3"))
        return checker

    def why_nothing_changed(self, tries: list[Row]) -> str:
        if skipped := [task["task_id"] for task in tries if task["state"] == "skipped"]:
            return f"{skipped[0]} skipped. If it waits for a file, declare one under `files` in {FILE}."
        why = "Either it writes elsewhere, or that date is loaded already"
        try:
            other = planning.never_run(self.origin, self.work.dag, self.tick)
        except LabError:
            return f"{why}."
        return f"{why}: try {option('date', schedules.label(self.work.dag, other.logical_date))}."

    def note_unsteady(self, checker: Checker) -> None:
        if checker.unsteady:
            raise CannotTell(
                f"Two clean runs left different numbers of rows in {', '.join(sorted(checker.unsteady))}, so that "
                f"cannot be judged. Make it repeatable, or list it under `ignore` in {FILE}."
            )

    def order_reference(self, scenarios: Scenarios, single: Reference) -> Reference:
        checker = Checker(self.recorder.db, self.declared.ignore + self.declared.snapshots)
        checker.varying, checker.unsteady = copy.deepcopy(single.checker.varying), single.checker.unsteady
        in_order = self.clean(scenarios.pair, "two dates in order")
        return Reference(in_order, checker, scenarios.pair)

    def clean(self, chosen: list[Tick], label: str, *, skew: bool = False) -> Snapshot:
        def act() -> Struck:
            if skew and self.may_skew:
                cuts.skew_sequences(self.warehouse)
            for tick in chosen:
                self.work.start(tick)
                self.work.wait()
            return Struck(True, False)

        _, error = self.play(label, act)
        if error:
            when = " and ".join(dates.show(tick.logical_date) for tick in chosen)
            hint = f"\nIf each date needs its own input, declare it under `files` in {FILE}." * (len(chosen) > 1)
            raise CannotTell(f"With no fault at all, the DAG fails for {when}: {error}{hint}")
        return self.recorder.record(self.warehouse, self.lab.data)

    def play(self, label: str, act: Callable[[], Struck]) -> tuple[Struck, str | None]:
        """Acts from the starting state, and keeps the task logs."""
        self.lab.reporter.waiting(f"{self.report.dag}: {label}")
        self.start.restore()
        try:
            struck, error = act(), self.work.error()
        except Stuck as stuck:
            struck, error = Struck(True, False), str(stuck)
        kept = self.logs / f"{len(list(self.logs.glob('*'))) + 1:02}-{re.sub(r'[^A-Za-z0-9_]+', '-', label)[:80]}"
        kept.mkdir(parents=True)
        for logs in self.lab.project.logs.glob("dag_id=*"):
            shutil.copytree(logs, kept / logs.name)
        return struck, error

    def judge(self, scenario: str, attempt: Attempt, reference: Reference) -> Trial:
        trial = Trial(scenario, attempt.fault)
        if attempt.act is None:
            trial.verdict = NOT_APPLICABLE
            return trial
        struck, trial.error = self.play(f"{scenario}, {attempt.fault}", attempt.act)
        self.measure(trial, struck)
        if not struck.fired and not trial.error:
            trial.verdict, trial.note = INCONCLUSIVE, f"The fault never fired ({scenario}, {attempt.fault})."
            return trial
        actual = self.recorder.record(self.warehouse, self.lab.data)
        if trial.error or reference.checker.differences(reference.snapshot, actual):
            # A clock may have ticked over since the first clean runs. That is not the DAG's fault.
            reference.checker.learn(reference.snapshot, self.clean(reference.ticks, "clean run, to confirm", skew=True))
            reference.checker.excuse_clock_times(reference.snapshot, actual, self.began)
            trial.differences = reference.checker.differences(reference.snapshot, actual)
        if trial.findings:
            trial.verdict, trial.cause = FAIL, likely_cause(trial)
            trial.repeat = line("drill", dag=self.report.dag, date=self.report.date, only=scenario)
        return trial

    def measure(self, trial: Trial, struck: Struck) -> None:
        tries = self.work.tries()
        counts = Counter((task["dag_id"], task["run_id"], task["task_id"], task["map_index"]) for task in tries)
        trial.tries = max(counts.values(), default=0)
        failures = [task["end_date"] for task in tries if task["end_date"] and not task["current"]]
        since = struck.since or min(failures, default=None)
        ends = [run["end_date"] for run in self.work.runs()]
        if since and ends and all(ends) and not trial.error:
            trial.recovery_seconds = round(max(0, (max(ends) - since).total_seconds()), 1)
        if struck.cleared:
            trial.note = "retries ran out; cleared once"
