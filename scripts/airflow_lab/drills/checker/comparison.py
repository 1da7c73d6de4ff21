"""The checker: compares two end states as multisets of rows, under rules that it never changes."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import compress

from airflow_lab.drills.checker import names, timings
from airflow_lab.drills.checker.fingerprints import (
    CLOCK_DRIFT,
    Batch,
    CellRules,
    Side,
    Varies,
    digests,
    labels,
    template,
)
from airflow_lab.drills.checker.rewriting import rounded_like
from airflow_lab.drills.checker.rules import Rules, State, serial_columns
from airflow_lab.stores.contents import Scratch, Snapshot, literal

SAMPLE_ROWS = 5
SAMPLE_WIDTH = 200
EXPECTED, ACTUAL = 1, 2
Row = list[str | None]


class Presence(StrEnum):
    DIFFERENT = "different"
    MISSING = "missing"
    UNEXPECTED = "unexpected"


@dataclass(frozen=True)
class Difference:
    name: str
    state: Presence
    columns: list[str]
    extra: int
    extra_rows: list[Row]
    missing: int
    missing_rows: list[Row]
    advice: str | None = None
    """What to declare if the difference is meant."""
    in_doubt: bool = False
    """Only durations differ, which may be the run's own timings: clean runs can agree on those by chance."""
    header_rows: int = 0
    """How many of the extra and missing rows are only the header of a CSV file."""

    @property
    def has_data(self) -> bool:
        """False for a new table with no rows, and for a new CSV file with only a header."""
        return self.extra + self.missing > self.header_rows

    @property
    def summary(self) -> str:
        if self.state != Presence.DIFFERENT:
            return f"{self.name} is {self.state}"
        counts = [f"{count:,} {word}" for count, word in ((self.extra, "extra"), (self.missing, "missing")) if count]
        return f"{self.name} has {' and '.join(counts)} row(s)"


@dataclass
class Surplus:
    """The rows that one side has beyond the other: how many, and a few of them."""

    count: int = 0
    rows: list[Row] = field(default_factory=list)


def compared(rules: Rules, snapshot: Snapshot) -> list[str]:
    return sorted(rules.families.groups(snapshot, rules.ignore).keys() - rules.unsteady)


def compare(scratch: Scratch, rules: Rules, expected: State, actual: State) -> list[Difference]:
    """How a trial's end state differs from a clean run's."""
    clean, trial = rules.side(EXPECTED, expected), rules.side(ACTUAL, actual)
    shared = sorted(clean.groups.keys() & trial.groups.keys())
    rounded = {name: rounded_like(scratch, trial.groups[name], clean.groups[name]) for name in shared}
    return compare_sides(scratch, rules, [clean, replace(trial, groups=trial.groups | rounded)])


def compare_sides(scratch: Scratch, rules: Rules, sides: Sequence[Side]) -> list[Difference]:
    changed = [name for name in _changed(sides) if name not in rules.unsteady or name in rules.cells]
    found: dict[str, Difference] = {}
    for batch in batches(rules, sides, changed):
        found |= _judged(scratch, batch)
    for name in sorted(sides[1].groups.keys() - rules.unsteady):
        if name not in found and (wrong_parent := _wrong_parent(scratch, rules, sides, name, changed, found)):
            found[name] = wrong_parent
    return [_advised(scratch, rules, sides, found[name]) for name in sorted(found)]


def written(scratch: Scratch, rules: Rules, start: Snapshot, end: State) -> list[Difference]:
    """What a clean run changed. The same rows with new load times or ids are no change."""
    sides = [rules.side(EXPECTED, replace(end, snapshot=start)), rules.side(ACTUAL, end)]
    found: dict[str, Difference] = {}
    for batch in batches(rules, sides, _changed(sides)):
        varies = {one: how if how is Varies.TOKENS else Varies.ANY for one, how in batch.rules.varies.items()}
        found |= _rows_that_differ(scratch, replace(batch, rules=replace(batch.rules, varies=varies, known={})))
    return [found[name] for name in sorted(found)]


def _changed(sides: Sequence[Side]) -> list[str]:
    one, other = (side.groups for side in sides)
    return [name for name in sorted(one | other) if digests(one.get(name, [])) != digests(other.get(name, []))]


def batches(rules: Rules, sides: Sequence[Side], chosen: Sequence[str]) -> Iterator[Batch]:
    alike: dict[object, list[str]] = defaultdict(list)
    first: dict[object, Batch] = {}
    for name in chosen:
        columns = labels([item for side in sides for item in side.groups.get(name, [])], name, rules.ignore)
        cells = rules.cells.get(name) or CellRules(serial_columns(sides[0].groups, name))
        key = (tuple(columns.items()), repr(cells))
        alike[key].append(name)
        first.setdefault(key, Batch((), columns, sides, cells))
    return (replace(batch, names=alike[key]) for key, batch in first.items())


def _judged(scratch: Scratch, batch: Batch) -> dict[str, Difference]:
    """Each check looks at the names that passed the ones before it."""
    found = _rows_that_differ(scratch, batch)
    if batch.rules.free and (rest := _without(batch, found)):
        found |= _differences(scratch, rest, rest.required_tokens())
    for stamp in batch.stamps:
        if rest := _without(batch, found):
            # With the rest of the rows equal, a row that is not excused shows as an extra one.
            extra = f"""
                SELECT name, 1 FROM ({rest.stamped(stamp, but_not_during=ACTUAL)}) GROUP BY name, print
                HAVING count_if(side = {ACTUAL}) > count_if(side = {EXPECTED})
            """
            if unexcused := sorted(
                {name for name, _ in scratch.query(rest.named(f"SELECT DISTINCT * FROM ({extra})"))}
            ):
                rest = replace(rest, names=unexcused)
                found |= _differences(scratch, rest, rest.stamped(stamp))
    return found


def _without(batch: Batch, settled: Collection[str]) -> Batch | None:
    rest = [name for name in batch.names if name not in settled]
    return replace(batch, names=rest) if rest else None


def _rows_that_differ(scratch: Scratch, batch: Batch) -> dict[str, Difference]:
    """Sums of fingerprints find the names that differ. Only for those are the rows matched up."""
    sums = f"""
        SELECT name, sum(hash(print, 1)::HUGEINT * CASE side WHEN {EXPECTED} THEN -1 ELSE 1 END)
        FROM ({batch.prints()}) GROUP BY name
    """
    rest = _without(batch, {name for name, balance in scratch.query(batch.named(sums)) if balance == 0})
    found = _differences(scratch, rest, rest.prints()) if rest else {}
    for name in batch.names:
        if name not in found and any(name not in side.groups for side in batch.sides):
            found[name] = _difference(batch, name, Surplus(), Surplus())
        elif name not in found:
            # Pooled marker files say all that they have to say by being there.
            wanted, got = (sum(not item.rows.columns for item in side.groups[name]) for side in batch.sides)
            if wanted != got and len(batch.sides[0].groups[name]) != len(batch.sides[1].groups[name]):
                found[name] = _difference(batch, name, Surplus(max(got - wanted, 0)), Surplus(max(wanted - got, 0)))
    return found


def _differences(scratch: Scratch, batch: Batch, prints: str) -> dict[str, Difference]:
    cells = ", ".join(f"left({batch.cell(column)}, {SAMPLE_WIDTH})" for column in batch.columns)
    query = template("surplus").format(prints=prints, cells=f"[{cells}]::VARCHAR[]", samples=SAMPLE_ROWS)
    found: dict[str, dict[int, Surplus]] = defaultdict(lambda: defaultdict(Surplus))
    for name, side, total, excess, rows in scratch.query(batch.named(query)):
        found[name][side].count = total
        found[name][side].rows += rows[:excess]
    return {name: _difference(batch, name, sides[ACTUAL], sides[EXPECTED]) for name, sides in found.items()}


def _difference(batch: Batch, name: str, extra: Surplus, missing: Surplus) -> Difference:
    wanted, got = (side.groups.get(name, []) for side in batch.sides)
    state = Presence.MISSING if not got else Presence.UNEXPECTED if not wanted else Presence.DIFFERENT
    headers = [sum(bool(item.rows.header) for item in items) for items in (wanted, got)]
    extra_rows, missing_rows = (sorted(one.rows, key=json.dumps)[:SAMPLE_ROWS] for one in (extra, missing))
    return Difference(
        name,
        state,
        list(batch.columns.values()),
        extra.count,
        extra_rows,
        missing.count,
        missing_rows,
        header_rows=abs(headers[0] - headers[1]),
    )


def _wrong_parent(
    scratch: Scratch, rules: Rules, sides: Sequence[Side], name: str, changed: Collection[str], found: Collection[str]
) -> Difference | None:
    """A foreign key's value may differ between runs, but it must lead to the same row."""
    for column, (parent, key) in sides[1].groups[name][0].references.items():
        is_judged = all(parent in side.groups for side in sides) and parent not in rules.unsteady
        if not is_judged or parent in found or not (name in changed or parent in changed):
            continue
        [children], [parents] = batches(rules, sides, [name]), batches(rules, sides, [parent])
        if column in children.columns and column in children.rules.varies and key in parents.columns:
            prints = f"""
                SELECT child.* REPLACE (hash(hash(child.print, parent.print)) AS print)
                FROM ({children.prints()}) child LEFT JOIN ({parents.prints()}) parent
                ON child.side = parent.side AND child.{children.cell(column)} = parent.{parents.cell(key)}
            """
            if difference := _differences(scratch, children, prints).get(name):
                return replace(difference, advice=f"Its {column} leads to other rows of {parent} than in a clean run.")
    return None


def _advised(scratch: Scratch, rules: Rules, sides: Sequence[Side], difference: Difference) -> Difference:
    """Some columns record how a run went, and only their author knows whether that matters."""
    if difference.advice or not difference.extra or difference.extra != difference.missing:
        return difference
    trial, suspects, durations = sides[1], [], []
    for number, column in enumerate(difference.columns):
        got, wanted = ([row[number] for row in rows] for rows in (difference.extra_rows, difference.missing_rows))
        if set(got) == set(wanted):
            continue
        if names.is_named(names.DURATION, column) and all(
            timings.fits_in(trial, column, value) for value in got + wanted
        ):
            durations.append(column)
        elif names.is_named(names.TRY_NUMBER, column) or (
            got.count(None) < wanted.count(None) and _any_shows_clock(scratch, trial, got)
        ):
            suspects.append(column)
    patterns = [f"{difference.name}.{column}" for column in suspects + durations]
    if not patterns:
        return _with_doubt(rules, sides, difference)
    advice = f"If a second try is meant to change that, declare: ignore = {json.dumps(patterns, ensure_ascii=False)}"
    [batch] = batches(replace(rules, ignore=(*rules.ignore, *patterns)), sides, [difference.name])
    return replace(difference, advice=advice, in_doubt=not suspects and not _judged(scratch, batch))


def _with_doubt(rules: Rules, sides: Sequence[Side], difference: Difference) -> Difference:
    """Only a sample that shows every differing row in full can tell that nothing but timings differ."""
    [batch] = batches(rules, sides, [difference.name])
    judged = [batch.rules.varies.get(column) in (None, Varies.TOKENS) for column in batch.columns]
    extra, missing = (
        [list(compress(row, judged)) for row in rows] for rows in (difference.extra_rows, difference.missing_rows)
    )
    is_complete = len(extra) == difference.extra and all(
        len(cell or "") < SAMPLE_WIDTH for row in extra + missing for cell in row
    )
    in_doubt = is_complete and timings.are_all_that_differs(sides[1], difference.name, extra, missing)
    return replace(difference, in_doubt=in_doubt)


def _any_shows_clock(scratch: Scratch, run: Side, values: Row) -> bool:
    listed = ", ".join(literal(value.replace("\x00", "")) for value in values if value is not None)
    during = f"shows_clock(value, {run.started - CLOCK_DRIFT}, {run.ended + CLOCK_DRIFT})"
    return bool(scratch.query(f"FROM unnest([{listed}]) AS _ (value) WHERE {during}"))
