"""Drills one DAG: learns its right end state, plays each scenario's trials, and fills in the DAG's report."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from airflow_lab.airflow import faults, schedules
from airflow_lab.airflow.schedules import Tick
from airflow_lab.drills import plan, scenarios, story, verdicts
from airflow_lab.drills.checker import comparison
from airflow_lab.drills.ground import Ground
from airflow_lab.drills.references import CannotTell, Reference, References
from airflow_lab.drills.report import DagReport, Trial, Verdict
from airflow_lab.drills.runner import Played, Runner
from airflow_lab.drills.scenarios.repeats import rerun
from airflow_lab.drills.scenarios.scenario import Attempt, Baseline, NotApplicable
from airflow_lab.drills.scenarios.writes import sample
from airflow_lab.drills.workload import TimedOut, Workload
from airflow_lab.errors import BrokenDag, LabError
from airflow_lab.hints import line, option
from airflow_lab.lab import Lab
from airflow_lab.project.config import FILE, split_address
from airflow_lab.sandbox import traffic
from airflow_lab.stores.contents import Scratch

# A trial may take this many times as long as a clean run, plus these seconds, before it has timed out.
PATIENCE_FACTOR, PATIENCE_SECONDS = 5, 120
UNCONFIRMED = "It differed, but the drill ended before a fresh clean run could confirm that."


class Judge:
    def __init__(self, origin: Lab, ground: Ground, report: DagReport, tick: Tick, logs: Path, *, record: bool) -> None:
        self.origin, self.ground, self.lab = origin, ground, ground.lab
        self.report, self.tick, self.logs, self.record = report, tick, logs, record
        self.declared = origin.project.config.drill(report.dag)
        self.wrote_rows = False
        self.same_day: bool | None = None
        self.base: Baseline | None = None
        self.references: References | None = None
        self.judged: list[tuple[int, Attempt, Played]] = []
        """The trials so far, each with its place in the report."""

    def run(self, names: list[str]) -> None:
        """Whatever goes wrong, the trials so far stay in the report."""
        skipped = scenarios.chosen(self.declared.without)
        self.report.not_judged += [f"the scenario {name} (declared)" for name in names if name in skipped]
        self.report.not_judged += [f"the task {task} (stubbed)" for task in self.declared.stub]
        mark, folder = self.ground.sandbox.gateway.mark(), self.lab.project.state / "scratch"
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.callback(self.note_traffic)
            with self.inconclusive_on_error("clean"):
                scratch = stack.enter_context(closing(Scratch(folder)))
                stack.enter_context(self.ground.sandbox.allowing(open=tuple(map(split_address, self.declared.open))))
                stack.enter_context(faults.stubbed(self.lab.project, self.origin.project.config))
                base, references = self.learn(scratch, wants_two_dates="order" in set(names) - set(skipped))
                for name in (name for name in names if name not in skipped):
                    with self.inconclusive_on_error(name):
                        self.play_scenario(name, base, references)
                self.conclude(base, references, names)
            if not self.references:
                stopped = traffic.stopped(self.lab.project, self.ground.sandbox.gateway.events_since(mark))
                self.note_stopped(stopped)

    @contextmanager
    def inconclusive_on_error(self, scenario: str) -> Iterator[None]:
        try:
            yield
        except (CannotTell, LabError, TimedOut) as problem:
            note = str(problem)
            if isinstance(problem, BrokenDag):
                note += f"\nIt imports in your lab, which has what `carry` in {FILE} leaves behind."
            self.report.trials.append(Trial(scenario, "no fault", Verdict.INCONCLUSIVE, note=note))

    def learn(self, scratch: Scratch, *, wants_two_dates: bool) -> tuple[Baseline, References]:
        lab, ground = self.lab, self.ground
        lab.reporter.waiting(f"{self.report.dag}: preparing")
        if self.declared.open or self.record:
            # The file may reach out while it is parsed.
            lab.parser.mark_changed()
        with ground.sandbox.allowing(recording=self.record):
            dag = lab.refresh(self.report.dag)
            neighbour = plan.neighbour(lab, dag, self.tick) if wants_two_dates else "not asked for"
            plan.prepare(self.origin, ground, dag, [self.tick, *([neighbour] if isinstance(neighbour, Tick) else [])])
        start = ground.save("start")
        work = Workload(lab, ground.sandbox.gateway, dag, self.declared.conf, self.declared.timeout, start.run)
        self.references = references = References(
            Runner(ground, work, start, scratch, self.logs), self.declared, record=self.record
        )
        reference = references.of((self.tick,))
        clean = reference.clean[0]
        work.timeout = PATIENCE_SECONDS + PATIENCE_FACTOR * (clean.state.ended - clean.state.started).total_seconds()
        for sleeper in lab.metadata.query("dags_not_woken_by_assets", event=start.event):
            self.report.not_judged.append(
                f"runs of {sleeper['dag_id']} (it also has a time schedule: drill it by itself)"
            )
        written = comparison.written(scratch, reference.rules, references.start, clean.state)
        self.report.changed = [difference.name for difference in written]
        self.wrote_rows = any(difference.has_data for difference in written)
        if not written and not reference.rules.unsteady:
            why = plan.why_nothing_changed(self.origin, dag, self.tick, clean)
            raise CannotTell(f"The run for {self.report.date} changed nothing that a drill can see. {why}")
        is_periodic = schedules.window(lab.api, dag, self.tick.logical_date, self.tick.logical_date).periodic
        self.base = Baseline(work, self.tick, neighbour, is_periodic, clean, self.declared.stub)
        return self.base, references

    def play_scenario(self, name: str, base: Baseline, references: References) -> None:
        trials, suspect = self.report.trials, None
        for attempt in scenarios.ALL[name](base):
            if isinstance(attempt, NotApplicable):
                trials.append(Trial(name, attempt.reason, Verdict.NOT_APPLICABLE))
                continue
            reference = references.of(attempt.dates)
            played = references.runner.play(f"{name}, {attempt.fault}", attempt.act)
            if played.timed_out:
                # The machine may have been asleep or busy.
                played = references.runner.play(f"{name}, {attempt.fault}, again", attempt.act)
            self.judged.append((len(trials), attempt, played))
            trials.append(trial := self.decide(name, attempt, played, references))
            if trial.verdict is Verdict.FAIL:
                trials[-1], suspect = replace(trial, verdict=Verdict.INCONCLUSIVE, note=UNCONFIRMED), reference
        if suspect:
            self.confirm(name, suspect, references)

    def confirm(self, scenario: str, reference: Reference, references: References) -> None:
        before = reference.rules
        references.confirm(reference)
        for place, attempt, played in self.judged:
            old = self.report.trials[place]
            is_open = old.scenario == scenario and old.verdict is not Verdict.PASS
            if is_open or (reference.rules is not before and attempt.dates == reference.dates):
                self.report.trials[place] = self.decide(old.scenario, attempt, played, references)

    def decide(self, scenario: str, attempt: Attempt, played: Played, references: References) -> Trial:
        reference = references.of(attempt.dates)
        trial = verdicts.decide(references.runner.scratch, references.start, reference, scenario, attempt, played)
        if trial.verdict is Verdict.FAIL:
            trial.repeat = line("drill", dag=self.report.dag, date=self.report.date, only=scenario)
            if attempt.clock_ahead:
                trial.cause = story.CLOCK if self.passes_on_the_same_day(references) else trial.cause
        return trial

    def passes_on_the_same_day(self, references: References) -> bool:
        """Only that shows the clock to be the cause, so a plain rerun is played even if it was not asked for."""
        if self.same_day is None:
            assert self.base
            (attempt,) = rerun(self.base)
            earlier = (played for _, one, played in self.judged if one.fault == attempt.fault)
            played = next(earlier, None) or references.runner.play("rerun, to find the cause", attempt.act)
            self.same_day = self.decide("rerun", attempt, played, references).verdict is Verdict.PASS
        return self.same_day

    def conclude(self, base: Baseline, references: References, names: list[str]) -> None:
        report, single = self.report, references.of((self.tick,))
        report.compared = comparison.compared(single.rules, single.clean[0].state.snapshot)
        report.left_out = list(single.rules.left_out)
        writes = [write for write in base.clean.writes if write.ways]
        if "cut-write" in names and (untried := len(writes) - len(sample(writes))):
            report.not_judged.append(f"a crash at {untried} of the {len(writes)} writes (the rest were sampled)")
        for write in (write for write in base.clean.writes if not write.ways):
            report.not_judged.append(f"a crash at {write}, which no task's own process sends")
        if not self.ground.sandbox.gateway.sees_bare_addresses():
            report.not_judged.append("attempts to reach a bare IP address, which this Docker blocks unseen")
        if unsteady := sorted({name for reference in references.known.values() for name in reference.rules.unsteady}):
            raise CannotTell(
                f"Clean runs differ in {', '.join(unsteady)} by more than times, ids and numbers, so that cannot be "
                f"judged. Make it repeatable, or list it under `ignore` in {FILE}."
            )
        if not self.wrote_rows:
            raise CannotTell(f"The run for {report.date} wrote no rows. Name a {option('date')} that has data.")

    def note_traffic(self) -> None:
        if not self.references:
            return
        runs = [*self.references.all_runs, *(played for _, _, played in self.judged)]
        clean = runs[0].not_judged if runs else []
        self.report.not_judged = list(dict.fromkeys([*clean, *self.report.not_judged]))
        self.report.notices = list(dict.fromkeys(notice for played in runs for notice in played.notices))
        root = self.lab.project.user_folder.resolve()
        self.report.recorded = [os.path.relpath(path, root) for path in self.references.recorded]
        self.note_stopped({key: text for played in self.references.all_runs for key, text in played.stopped.items()})

    def note_stopped(self, stopped: dict[str, str]) -> None:
        """First in the report, since a failure of the clean run may only follow from it."""
        for place, text in reversed(stopped.items()):
            self.report.trials.insert(0, Trial("clean", f"no answer from {place}", Verdict.INCONCLUSIVE, note=text))
