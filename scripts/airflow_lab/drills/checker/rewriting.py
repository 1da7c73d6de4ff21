"""Makes copies of items in which a harmless change is undone, so that their fingerprints match again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from airflow_lab.stores.contents import Item, Rows, Scratch, literal

# From here on, the last of the twelve digits that are kept of a float is a cent or more.
LARGE_FLOAT = 1e9


def with_rows(item: Item, rows: Rows) -> Item:
    return replace(item, digest=f"rows in {rows.table}", read=lambda: rows)


def with_cells(scratch: Scratch, item: Item, changes: Mapping[tuple[str, str], str]) -> Item:
    """`changes` gives the new text for a column and an old text."""
    if not changes:
        return item
    kept = scratch.keep_records({"column": column, "old": old, "new": new} for (column, old), new in changes.items())
    rows, changed, selected = item.rows, {column for column, _ in changes}, []
    for number, column in enumerate(rows.columns):
        new = f"SELECT c2 FROM {kept.table} WHERE part = {kept.part} AND c0 = {literal(column)} AND c1 = own.c{number}"
        selected.append(f"coalesce(({new}), own.c{number}) AS c{number}" if column in changed else f"c{number}")
    table = scratch.create(f"SELECT part, {', '.join(selected)} FROM {rows.table} own WHERE part = {rows.part}")
    return with_rows(item, replace(rows, table=table))


def rounded_like(scratch: Scratch, items: list[Item], models: Sequence[Item]) -> list[Item]:
    """Floats are rounded when they are read, and the least noise can tip one over to the next last digit.

    Such a float is given the text that it has in the models.
    """
    digests = {model.digest for model in models}
    return [item if item.digest in digests else _rounded_like(scratch, item, models) for item in items]


def _rounded_like(scratch: Scratch, item: Item, models: Sequence[Item]) -> Item:
    changes: dict[tuple[str, str], str] = {}
    for column in sorted(item.rows.floats):
        if wanted := [_cells(model.rows, column) for model in models if column in model.rows.columns]:
            neighbours = scratch.query(f"""
                WITH ours AS ({_cells(item.rows, column)}), theirs AS ({" UNION ALL ".join(wanted)}),
                new AS (
                    SELECT *, 1.5 * pow(10, floor(log10(greatest(abs(number), 1e-290))) - 11) AS reach
                    FROM (FROM ours EXCEPT FROM theirs) WHERE abs(number) < {LARGE_FLOAT}
                )
                SELECT new.text, theirs.text FROM new ASOF JOIN theirs ON new.number + reach >= theirs.number
                WHERE theirs.number >= new.number - reach AND theirs.number <> new.number
            """)
            changes |= {(column, old): text for old, text in neighbours}
    return with_cells(scratch, item, changes)


def _cells(rows: Rows, column: str) -> str:
    cell = f"c{rows.columns.index(column)}"
    return f"SELECT {cell} AS text, try_cast({cell} AS DOUBLE) AS number FROM {rows.table} WHERE part = {rows.part}"
