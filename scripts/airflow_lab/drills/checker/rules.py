"""Learns from clean runs which values may differ. No trial ever changes the rules."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePosixPath

from airflow_lab.drills.checker import cell_rules, names
from airflow_lab.drills.checker.cell_rules import Lesson
from airflow_lab.drills.checker.fingerprints import Batch, CellRules, Side, Varies, digests, labels, template
from airflow_lab.drills.checker.names import Families, Groups
from airflow_lab.drills.checker.rewriting import rounded_like
from airflow_lab.stores.contents import HASHED, Kind, Scratch, Snapshot, literal

# Smaller files with the same columns are learnt together.
LARGE_FILE_ROWS = 10_000
REASONS = {
    Varies.SERIAL: "sequence values",
    Varies.ANY: "they differ between clean runs",
    Varies.CLOCK: "times of the run",
    Varies.TIME: "times that differ between clean runs",
    Varies.ID: "ids that differ between clean runs",
    Varies.TOKENS: "the values in them that differ between clean runs",
}


@dataclass(frozen=True)
class State:
    """The end state of one run."""

    snapshot: Snapshot
    started: datetime
    ended: datetime


@dataclass(frozen=True)
class Rules:
    ignore: tuple[str, ...]
    """Patterns for tables, files and their columns."""
    families: Families
    cells: Mapping[str, CellRules]
    unsteady: frozenset[str]
    """The names that cannot pass: clean runs differ in more than times, ids and numbers.

    Those that have rules under `cells` can still fail, by their number of rows or their other columns.
    """
    left_out: tuple[str, ...]

    def side(self, number: int, state: State) -> Side:
        groups = self.families.groups(state.snapshot, self.ignore)
        return Side(number, groups, state.started.timestamp(), state.ended.timestamp())


def learn(scratch: Scratch, start: Snapshot, clean: Sequence[State], ignore: Sequence[str]) -> Rules:
    """Whatever differs between clean runs from the same start is not the fault of a crash."""
    if len(clean) < 2:
        raise ValueError("Rules are learnt from two or more clean runs.")
    macros = template("values")
    for key, text in {
        "token": names.TOKEN,
        "mixed_case": names.MIXED_CASE,
        "word": names.WORD,
        "hashed": HASHED,
    }.items():
        macros = macros.replace(f"{{{key}}}", literal(text))
    scratch.run(macros)
    listed = [[name for name in state.snapshot if not names.is_ignored(name, ignore)] for state in clean]
    blank = Rules(tuple(ignore), Families.learn(start, listed), {}, frozenset(), ())
    before = blank.side(0, replace(clean[0], snapshot=start))
    runs = [blank.side(number, state) for number, state in enumerate(clean, 1)]

    unsteady, written = set(), []
    for name in sorted({name for run in runs for name in run.groups}):
        if any(name not in run.groups for run in runs):
            unsteady.add(name)
        elif any(digests(run.groups[name]) != digests(before.groups.get(name, [])) for run in runs):
            if len({sum(item.rows.count for item in run.groups[name]) for run in runs}) > 1:
                unsteady.add(name)
            else:
                written.append(name)

    for run in runs[1:]:
        run.groups.update({name: rounded_like(scratch, run.groups[name], runs[0].groups[name]) for name in written})

    cells: dict[str, CellRules] = {}
    notes = _notes_on_names(blank, clean[0].snapshot)
    for batch in _batches(written, runs, ignore):
        if _has_same_digests(batch) and not batch.rules.varies:
            continue
        unsteady.update(batch.names)
        for lesson in cell_rules.learn(scratch, batch, before):
            cells[lesson.name] = lesson.rules
            if lesson.is_steady:
                unsteady.remove(lesson.name)
                notes += _notes_on_cells(batch.columns, lesson)
    return replace(blank, cells=cells, unsteady=frozenset(unsteady), left_out=tuple(notes))


def _has_same_digests(batch: Batch) -> bool:
    first = batch.sides[0].groups
    return all(digests(side.groups[name]) == digests(first[name]) for side in batch.sides for name in batch.names)


def _batches(written: list[str], runs: list[Side], ignore: Sequence[str]) -> Iterator[Batch]:
    alike: dict[tuple[Hashable, tuple[tuple[str, str], ...]], list[str]] = defaultdict(list)
    for name in written:
        items = [item for run in runs for item in run.groups[name]]
        alone = items[0].kind is Kind.TABLE or sum(item.rows.count for item in items) > LARGE_FILE_ROWS
        key = (alone, name if alone else PurePosixPath(name).suffix)
        alike[key, tuple(labels(items, name, ignore).items())].append(name)
    for (_, columns), batch in alike.items():
        numbered = serial_columns(runs[0].groups, batch[0])
        yield Batch(batch, dict(columns), runs, CellRules(numbered))


def serial_columns(groups: Groups, name: str) -> dict[str, Varies]:
    return {column: Varies.SERIAL for item in groups.get(name, []) for column in sorted(item.numbered)}


def _notes_on_names(rules: Rules, snapshot: Snapshot) -> list[str]:
    notes = [f"{name} (declared)" for name in sorted(snapshot) if names.is_ignored(name, rules.ignore)]
    for pattern in rules.ignore:
        owner = [pattern.rpartition(".")[0]]
        if pattern not in snapshot and any(names.is_ignored(name, owner) for name in snapshot):
            notes.append(f"{pattern} (declared)")
    return notes + [f"the names of {one} (they differ between clean runs)" for one in sorted(rules.families.patterns)]


def _notes_on_cells(labelled: Mapping[str, str], lesson: Lesson) -> list[str]:
    notes = []
    for how, reason in REASONS.items():
        if columns := [labelled[one] for one in lesson.rules.columns(how) if one in lesson.varying and one in labelled]:
            notes.append(f"{lesson.name}: {', '.join(sorted(columns))} ({reason})")
    return notes
