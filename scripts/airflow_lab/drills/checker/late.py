"""Compares a clean run with one that was run again on a later day.

The later end state is first made to look like a rerun on the same day, and then the usual rules judge it.
"""

from dataclasses import replace
from datetime import timedelta

from airflow_lab.drills.checker import comparison
from airflow_lab.drills.checker.clocks import Clocks
from airflow_lab.drills.checker.comparison import ACTUAL, EXPECTED, Difference, Presence
from airflow_lab.drills.checker.fingerprints import Batch, Side, digests, template
from airflow_lab.drills.checker.rewriting import rounded_like, with_cells, with_rows
from airflow_lab.drills.checker.rules import Rules, State
from airflow_lab.stores.contents import Item, Rows, Scratch, Snapshot, literal

START = 0


def compare_late(
    scratch: Scratch, rules: Rules, start: Snapshot, expected: State, actual: State, shift: timedelta
) -> tuple[list[Difference], list[str]]:
    """The differences, and notes on housekeeping.

    `actual` follows a run and its rerun, whose clock was `shift` ahead. Its times span both, by the real clock.
    """
    clocks = Clocks(expected, actual, shift)
    before = rules.side(START, replace(expected, snapshot=start))
    clean, late = rules.side(EXPECTED, expected), rules.side(ACTUAL, actual)
    groups, notes = dict(late.groups), []
    for name, items in clean.groups.items():
        if name not in groups:
            if digests(items) == digests(before.groups.get(name, [])):
                groups[name] = items
                notes.append(f"The later run removed {name}, which was there before the first run.")
        elif digests(items) != digests(groups[name]):
            groups[name] = [
                _wound_back(scratch, clocks, item, items) for item in rounded_like(scratch, groups[name], items)
            ]
    late = replace(late, groups=groups)
    differences = comparison.compare_sides(scratch, rules, [clean, late])

    put_back = {}
    for one in differences:
        if one.state is Presence.DIFFERENT and not one.extra and one.name in before.groups:
            [batch] = comparison.batches(rules, [clean, late], [one.name])
            removed = _removed_old_rows(scratch, batch, before)
            if removed.count:
                put_back[one.name] = [*groups[one.name], with_rows(groups[one.name][0], removed)]
                notes.append(f"The later run removed {removed.count:,} row(s) of {one.name} from before the first run.")
    if put_back:
        differences = comparison.compare_sides(scratch, rules, [clean, replace(late, groups=groups | put_back)])
    return differences, notes


def _cells_matching(scratch: Scratch, rows: Rows, pattern: str) -> list[tuple[str, str]]:
    """Each distinct cell in which the pattern is found, after its column."""
    if not rows.columns:
        return []
    cells = ", ".join(f"c{number}" for number in range(len(rows.columns)))
    found = scratch.query(f"""
        SELECT DISTINCT * FROM (
            SELECT unnest(range({len(rows.columns)})), unnest([{cells}]) AS cell
            FROM {rows.table} WHERE part = {rows.part}
        ) WHERE regexp_matches(cell, {literal(pattern)})
    """)
    return [(rows.columns[number], cell) for number, cell in found]


def _wound_back(scratch: Scratch, clocks: Clocks, item: Item, clean: list[Item]) -> Item:
    """The item with the clean run's clock wherever it shows the later one."""
    rows = item.rows
    cells = _cells_matching(scratch, rows, clocks.hint)
    if not cells:
        return item
    known: dict[str, set[str]] = {column: set() for column in rows.columns}
    for one in clean:
        for column, cell in _cells_matching(scratch, one.rows, clocks.hint):
            known.setdefault(column, set()).update(clocks.readings(cell))
    changes = {(column, cell): new for column, cell in cells if (new := clocks.wound_back(cell, known[column])) != cell}
    return with_cells(scratch, item, changes)


def _removed_old_rows(scratch: Scratch, batch: Batch, before: Side) -> Rows:
    """The missing rows that the first run found and left exactly as they were."""
    cells = [batch.cell(column) for column in batch.columns]
    table = scratch.create(
        template("removed").format(
            prints=replace(batch, sides=[before, *batch.sides]).prints(),
            cells=", ".join(["name", *cells]),
            kept="".join(f", {cell} AS c{number}" for number, cell in enumerate(cells)),
        )
    )
    [(count,)] = scratch.query(f"SELECT count(*) FROM {table}")
    return Rows(table, 0, tuple(batch.columns), count)
