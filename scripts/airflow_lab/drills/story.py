"""Explains a failed trial: what each try wrote, and the cause that this evidence points to."""

from itertools import groupby

from airflow_lab.drills.checker.comparison import Difference, Presence
from airflow_lab.drills.runner import Played
from airflow_lab.drills.scenarios.scenario import Attempt
from airflow_lab.stores.store import Task, Way, Write

SHOWN_WRITES = 6
SHOWN_TASKS = 3
SWALLOWED = (
    "The task swallowed the error and ended green on its only try, so nothing made up for the lost write. "
    "Let the exception through."
)
CANNOT_REPEAT = "A task cannot run a second time: its first try moved, deleted or created something that it relies on."
SENT_AGAIN = (
    "A second try sends its request again: give it an Idempotency-Key that is the same in every try, use PUT, or "
    "declare it `repeatable` in lab.toml if the host ignores repeats."
)
ADDS_AGAIN = "A second try adds its rows again: replace the period in one transaction, upsert, or overwrite the file."
KEEPS_TORN_FILE = "A second try does not mend the half-written file: write it under another name, and then rename it."
SKIPS = "A second try skips or undoes work: it was marked done, or its input moved, before the data was safe."
BUILDS_ON_FIRST = "A second try builds on the first, as a counter does: compute the value from the input alone."
CLOCK = (
    "The result depends on the clock, since a rerun on the same day matches. Take the date from the run (ds, "
    'data_interval_start). A DAG that means to record the present declares without = ["late-rerun"].'
)


def in_words(writes: list[Write], *, keep_end: bool = False) -> list[str]:
    steps = [
        text if (count := len(list(same))) == 1 else f"{text} ({count} times)"
        for text, same in groupby(map(str, writes))
    ]
    if len(steps) <= SHOWN_WRITES:
        return steps
    more = f"({len(steps) - SHOWN_WRITES} more)"
    return [more, *steps[-SHOWN_WRITES:]] if keep_end else [*steps[:SHOWN_WRITES], more]


def struck_try(attempt: Attempt, clean: Played) -> list[str]:
    """From the clean run's writes, since a write that was cut or rolled back has left no trace in the trial."""
    own = [write for write in clean.writes if write.task == attempt.task]
    if not attempt.point:
        return [*in_words(own, keep_end=True), "FAULT: killed before Airflow heard that it had finished"]
    write, way = attempt.point
    return [*in_words(own[: own.index(write)], keep_end=True), f"FAULT: {way} {write}"]


def tries_of(task: Task, played: Played) -> list[int]:
    return sorted({one.number for one in played.tries if one.task == task})


def tell(attempt: Attempt, played: Played, clean: Played) -> list[str]:
    """A line for each try of the struck task, or of the tasks that wrote and ran more than once."""
    writers = dict.fromkeys(write.task for write in played.writes if write.task)
    tasks = [attempt.task] if attempt.task else [task for task in writers if len(tries_of(task, played)) > 1]
    lines = []
    for task in tasks[:SHOWN_TASKS]:
        for number in tries_of(task, played)[:2]:
            own = [write for write in played.writes if (write.task, write.try_number) == (task, number)]
            steps = struck_try(attempt, clean) if attempt.task and number == 1 else in_words(own)
            lines.append(f"{task}, try {number}: {' → '.join(steps) or 'wrote nothing'}")
        if len(tries_of(task, played)) == 1:
            lines.append(f"{task} had no second try")
    return lines


def likely_cause(attempt: Attempt, played: Played, differences: list[Difference]) -> str | None:
    """None where the evidence points to nothing in particular."""
    extra = any(one.extra or one.state is Presence.UNEXPECTED for one in differences)
    missing = any(one.missing or one.state is Presence.MISSING for one in differences)
    if played.timed_out:
        return None
    if attempt.cause:
        return attempt.cause
    if max((one.number for one in played.tries), default=1) == 1:
        return SWALLOWED if attempt.point and not played.error else None
    if (
        attempt.point
        and attempt.point[1] is Way.HALFWAY
        and any(one.name == attempt.point[0].target and one.missing for one in differences)
    ):
        return KEEPS_TORN_FILE
    if played.error:
        return CANNOT_REPEAT
    if extra and not missing:
        return SENT_AGAIN if all(one.name in played.calls for one in differences) else ADDS_AGAIN
    return SKIPS if missing and not extra else BUILDS_ON_FIRST
