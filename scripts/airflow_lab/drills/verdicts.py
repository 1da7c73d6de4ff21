"""Decides one trial. It runs nothing, so it can decide again when the rules have been learnt again."""

import json
from collections import Counter
from dataclasses import replace

from airflow_lab.drills import drafts, periods, story
from airflow_lab.drills.checker import comparison, late
from airflow_lab.drills.checker.comparison import Difference
from airflow_lab.drills.references import Reference
from airflow_lab.drills.report import Trial, Verdict
from airflow_lab.drills.runner import Played
from airflow_lab.drills.scenarios.scenario import Attempt
from airflow_lab.stores.contents import Scratch, Snapshot

TIMINGS = "Only durations differ, and those may be the run's own timings."


def measured(scenario: str, attempt: Attempt, played: Played) -> Trial:
    trial = Trial(scenario, attempt.fault, error=played.error)
    trial.tries = max(Counter((one.run_id, one.task) for one in played.tries).values(), default=0)
    failures = [one.ended for one in played.tries if one.ended and not one.is_latest]
    since = played.struck.since or min(failures, default=None)
    if since and played.ended and not played.error:
        trial.recovery_seconds = round(max(0, (played.ended - since).total_seconds()), 1)
    return trial


def differences_of(
    scratch: Scratch, start: Snapshot, reference: Reference, attempt: Attempt, played: Played
) -> tuple[list[Difference], list[str]]:
    """Also gives notes on what differs and does no harm."""
    clean = reference.clean[0]
    left = drafts.left_by(played.writes, clean.writes, clean.state.snapshot) & (
        played.state.snapshot.keys() - start.keys()
    )
    actual = replace(
        played.state, snapshot={name: item for name, item in played.state.snapshot.items() if name not in left}
    )
    notes = [f"left the draft {name}" for name in sorted(left)[:2]]
    if attempt.clock_ahead:
        found, more = late.compare_late(scratch, reference.rules, start, clean.state, actual, attempt.clock_ahead)
        return found, notes + more
    return comparison.compare(scratch, reference.rules, clean.state, actual), notes


def advised(difference: Difference, start: Snapshot, clean: Played) -> Difference:
    """Something that only a failure writes to may be meant to differ, and only its author knows."""
    before, after = start.get(difference.name), clean.state.snapshot.get(difference.name)
    is_untouched = bool(before and after and before.digest == after.digest)
    if difference.advice or difference.missing or not is_untouched:
        return difference
    line = f"ignore = {json.dumps([difference.name], ensure_ascii=False)}"
    return replace(difference, advice=f"A clean run does not write to it. If it is a log of failures, declare: {line}")


def doubt_about(difference: Difference, played: Played) -> str | None:
    if difference.in_doubt:
        return f"{difference.summary}. {TIMINGS} {difference.advice}"
    if not difference.missing and difference.name in played.repeats_in_doubt:
        return f"{difference.summary}. {played.repeats_in_doubt[difference.name]}"
    return None


def decide(
    scratch: Scratch, start: Snapshot, reference: Reference, scenario: str, attempt: Attempt, played: Played
) -> Trial:
    trial, clean = measured(scenario, attempt, played), reference.clean[0]
    if attempt.clock_ahead:
        year = (played.state.ended + attempt.clock_ahead).year
        known = [read for run in reference.clean for read in run.reads]
        if others := periods.of_other_periods(played.reads, known, (year - 1, year, year + 1)):
            error = f"The later run asked about another period: {others[0][:300]}"
            return replace(trial, verdict=Verdict.FAIL, error=error, story=story.tell(attempt, played, clean))
    if only_here := sorted(played.stopped.keys() - clean.stopped.keys()):
        # What the task would have done with a real answer, nobody knows.
        return replace(trial, verdict=Verdict.INCONCLUSIVE, note=played.stopped[only_here[0]])
    if not played.struck.fired and not played.error:
        return replace(
            trial, verdict=Verdict.INCONCLUSIVE, note=f"The fault never fired ({scenario}, {attempt.fault})."
        )
    notes: list[str] = []
    if not played.timed_out:
        trial.differences, notes = differences_of(scratch, start, reference, attempt, played)
    trial.differences = [advised(one, start, clean) for one in trial.differences]
    doubts = [doubt_about(difference, played) for difference in trial.differences]
    trial.note = "; ".join([*(["retries ran out; cleared once"] if played.struck.cleared else []), *notes])
    if played.error or not all(doubts):
        trial.verdict, trial.story = Verdict.FAIL, story.tell(attempt, played, clean)
        trial.cause = story.likely_cause(attempt, played, trial.differences)
    elif doubts:
        trial.verdict, trial.note = Verdict.INCONCLUSIVE, str(doubts[0])
    return trial
