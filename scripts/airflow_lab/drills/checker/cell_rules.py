"""Learns which cells differ between clean runs, and leaves out no more than those."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from airflow_lab.drills.checker import names
from airflow_lab.drills.checker.fingerprints import CLOCK_SLACK, Batch, CellRules, Side, Varies, template
from airflow_lab.stores.contents import Scratch

# An equal number is put down to chance if it lies among at least this many varying ones for each equal one.
VARYING_PER_CHANCE = 8
# With this many different numbers all moved by the same amount, a column comes from a shifted sequence.
SHIFTED_NUMBERS = 100
# With this many different beginnings and endings, the ids in a column share neither.
VARIED_ENDS = 1000


@dataclass(frozen=True)
class Lesson:
    name: str
    rules: CellRules
    varying: set[str]
    """The columns in which the rules leave something out for this name."""
    is_steady: bool
    """False if the rules leave out too much for a match to be a pass."""


def learn(scratch: Scratch, batch: Batch, before: Side) -> Iterator[Lesson]:
    """Tries ever looser rules until the clean runs match. A name for which they never do gives no lesson."""
    given, is_steady = batch.rules.varies, True
    while True:
        batch, varying = _learn_cells(scratch, replace(batch, rules=CellRules(given)), before)
        differing = _still_differing(scratch, batch)
        yield from (
            Lesson(name, batch.rules, varying[name], is_steady) for name in batch.names if name not in differing
        )
        texts = batch.rules.columns(Varies.TOKENS)
        if not differing or not texts:
            return
        batch = replace(batch, names=sorted(differing))
        # A column of single words that move between rows is a random choice, and hides no total.
        loosened = [column for column in texts if _holds_single_words(scratch, batch, column)]
        is_steady = bool(loosened)
        given = {**given, **dict.fromkeys(loosened or texts, Varies.ANY)}


def _holds_single_words(scratch: Scratch, batch: Batch, column: str) -> bool:
    other = f"NOT regexp_full_match({batch.cell(column)}, '[\\pL_-]+')"
    return not scratch.query(f"SELECT 1 FROM ({batch.rows()}) WHERE {other} LIMIT 1")


def _disagreements(scratch: Scratch, batch: Batch, rows: str, hashes: Mapping[str, str]) -> dict[str, set[str]]:
    """For each name, the keys of the hashes whose sums are not the same in all clean runs."""
    sums = "".join(f", sum({one})" for one in hashes.values())
    seen = defaultdict(set)
    for name, _, *totals in scratch.query(batch.named(f"SELECT name, side{sums} FROM ({rows}) GROUP BY name, side")):
        for key, total in zip(hashes, totals, strict=True):
            seen[name, key].add(total)
    return {name: {key for key in hashes if len(seen[name, key]) > 1} for name in batch.names}


def _still_differing(scratch: Scratch, batch: Batch) -> set[str]:
    covered = ", ".join(["print", *map(batch.masked, batch.stamps)])
    found = _disagreements(scratch, batch, batch.prints(), {"row": f"hash(hash({covered}))"})
    return {name for name, keys in found.items() if keys}


def _learn_cells(scratch: Scratch, batch: Batch, before: Side) -> tuple[Batch, dict[str, set[str]]]:
    """Gives the batch with its rules, and for each name the columns that they apply to."""
    hashes = {column: f"hash({batch.cell(column)})" for column in batch.columns if column not in batch.rules.varies}
    varying = _disagreements(scratch, batch, batch.rows(), hashes)
    with_start = replace(batch, sides=[before, *batch.sides])
    varies, known = dict(batch.rules.varies), {}
    for column in batch.columns:
        if any(column in columns for columns in varying.values()):
            varies[column], table = _learn_column(scratch, with_start, column)
            if table:
                known[column] = table
    rules = _with_shuffled_column(scratch, replace(batch, rules=CellRules(varies, known)))
    if split := rules.columns(Varies.TOKENS):
        rules = _learn_tokens(scratch, replace(with_start, rules=rules))
        for name, number in scratch.query(batch.named(f"SELECT DISTINCT name, field FROM {rules.free}")):
            varying[name].add(split[number])
    whole = {*rules.columns(Varies.SERIAL), *rules.columns(Varies.ANY)}
    return replace(batch, rules=rules), {name: columns | whole for name, columns in varying.items()}


def _with_shuffled_column(scratch: Scratch, batch: Batch) -> CellRules:
    """Keys from row_number(), and by chance timings, can be the same values in each run but on other rows."""
    rules = batch.rules
    suspects = [
        column
        for column, label in batch.columns.items()
        if column not in rules.varies and (names.is_named(names.KEY, label) or names.is_named(names.DURATION, label))
    ]
    whole = {column: label for column, label in batch.columns.items() if rules.varies.get(column) is not Varies.TOKENS}
    batch = replace(batch, columns=whole)
    if suspects and len(batch.names) == 1 and _still_differing(scratch, batch):
        # A timing is likelier to vary than a key.
        for column in sorted(suspects, key=lambda one: names.is_named(names.KEY, whole[one])):
            looser = replace(rules, varies={**rules.varies, column: Varies.ANY})
            if not _still_differing(scratch, replace(batch, rules=looser)):
                return looser
    return rules


def _clock_range(runs: Sequence[Side]) -> tuple[float, float]:
    return min(run.started for run in runs) - CLOCK_SLACK, max(run.ended for run in runs) + CLOCK_SLACK


def _learn_column(scratch: Scratch, batch: Batch, column: str) -> tuple[Varies, str | None]:
    """Columns of nothing but times or ids are the usual case, and need no rules for single rows."""
    runs, cell = batch.sides[1:], batch.cell(column)
    values = f"(SELECT side, started, ended, {cell} AS value FROM ({batch.rows()}) WHERE value IS NOT NULL)"
    shared = " INTERSECT ".join(f"SELECT hash(value) FROM {values} WHERE side = {run.number}" for run in runs)
    started, ended = _clock_range(runs)
    # Runs that follow each other closely can both write the same second or minute.
    known = scratch.create(f"""
        SELECT hash(value) FROM {values} WHERE side = 0 UNION SELECT hash(value) FROM (
            SELECT DISTINCT value FROM {values} WHERE side = 1 AND hash(value) IN ({shared})
        ) WHERE NOT is_during(value, {started}, {ended})
    """)
    new = f"{values} WHERE side > 0 AND hash(value) NOT IN (FROM {known})"
    tests = {
        Varies.CLOCK: "is_during(value, started - 1, ended + 1)",
        Varies.TIME: "seconds_of(value) IS NOT NULL",
        Varies.ID: "may_be_id(value)",
    }
    for how, test in tests.items():
        if not scratch.query(f"SELECT 1 FROM {new} AND NOT ({test}) LIMIT 1"):
            if not scratch.query(f"SELECT 1 FROM {new} LIMIT 1"):
                break
            if how is Varies.ID and not _are_random(scratch, new):
                break
            return how, known if scratch.query(f"FROM {known} LIMIT 1") else None
    return Varies.SERIAL if _is_shifted(scratch, values) else Varies.TOKENS, None


def _are_random(scratch: Scratch, values: str) -> bool:
    """Ids that begin or end alike have a steady part, as `Orders/15/3fa9` has, and that part must be compared."""
    enough = f"least(0.9 * count(DISTINCT value), {VARIED_ENDS})"
    [(are_random,)] = scratch.query(f"""
        SELECT bool_and(is_uuid_or_hash(value))
            OR least(count(DISTINCT value[:3]), count(DISTINCT rtrim(value, '=')[-4:])) >= {enough}
        FROM {values}
    """)
    return bool(are_random)


def _is_shifted(scratch: Scratch, values: str) -> bool:
    numbers = (
        f"(SELECT side, if(value NOT LIKE '%.%', try_cast(value AS BIGINT), NULL) AS n FROM {values} WHERE side > 0)"
    )
    runs = scratch.query(f"""
        SELECT lowest, sum(hash(n::HUGEINT - lowest)), count(n) = count(*) AND count(DISTINCT n) >= {SHIFTED_NUMBERS}
        FROM {numbers} JOIN (SELECT side, min(n) AS lowest FROM {numbers} GROUP BY side) USING (side)
        GROUP BY side, lowest
    """)
    lowest, distances, are_numbers = ({run[number] for run in runs} for number in range(3))
    return len(lowest) > 1 and len(distances) == 1 and are_numbers == {True}


def _learn_tokens(scratch: Scratch, batch: Batch) -> CellRules:
    runs, split = batch.sides[1:], batch.rules.columns(Varies.TOKENS)
    in_every_run = f"""
        SELECT name, field, token FROM split WHERE side > 0 AND regexp_full_match(token, '[A-Za-z]+')
        GROUP BY ALL HAVING count(DISTINCT side) = {len(runs)}
    """
    words = scratch.create(f"{batch.tokens(in_every_run)} FROM words")
    durations = [number for number, one in enumerate(split) if names.is_named(names.DURATION, batch.columns[one])]
    started, ended = _clock_range(runs)
    slots = template("free_slots").format(
        counts=", ".join(f"count_if(side = {run.number})" for run in runs),
        durations=", ".join(map(str, [-1, *durations])),
        varying_per_chance=VARYING_PER_CHANCE,
        started=started,
        ended=ended,
    )
    return replace(batch.rules, words=words, free=scratch.create(f"{batch.tokens(f'FROM {words}')}, {slots}"))
