"""Recognises a run's own timings, on which two clean runs can agree by chance."""

import re
from collections import Counter
from collections.abc import Sequence

from airflow_lab.drills.checker import names
from airflow_lab.drills.checker.fingerprints import Side

Row = Sequence[str | None]
# A number, with the word before it and the unit after it.
MEASURE = re.compile(
    r"(?:(?P<label>[A-Za-z_]+)[\"':= ]+)?(?<![\w.])(?<!\d:)(?<!-)(?P<number>\d+(?:\.\d+)?)"
    r" ?(?P<unit>ms|s|secs?|seconds?)?(?![\w:-])"
)
TIME_OR_ID = re.compile(
    r"\d{4}-\d\d-\d\d[T ][0-9:.+Z-]+|\d\d:\d\d:\d\d[.\d]*|\b[12]\d{9}[.\d]*|\b[0-9a-f][0-9a-f-]{23,}"
)


def fits_in(run: Side, label: str, value: str | None) -> bool:
    per_second = 1000 if names.is_named(names.MILLISECONDS, label) else 1
    try:
        return value is not None and 0 <= float(value) <= (run.ended - run.started) * per_second
    except ValueError:
        return False


def are_all_that_differs(run: Side, name: str, extra: Sequence[Row], missing: Sequence[Row]) -> bool:
    """For timings that no column names: `took 2 s` in a text, or the row `("duration", 2)`."""
    with_timings = [
        [[cell and TIME_OR_ID.sub("<varies>", cell) for cell in row] for row in rows] for rows in (extra, missing)
    ]
    got, wanted = (Counter(_without_timings(run, name, row) for row in rows) for rows in with_timings)
    return got == wanted and not any(row in with_timings[1] for row in with_timings[0])


def _without_timings(run: Side, name: str, row: Row) -> tuple[str | None, ...]:
    about_row = " ".join([name, *(cell for cell in row if cell and re.fullmatch(r"[A-Za-z_ .]+", cell))])

    def masked(found: re.Match[str]) -> str:
        is_whole_cell = found["number"] == found.string
        unit = "ms" if found["unit"] == "ms" else "seconds" if found["unit"] else ""
        label = about_row if is_whole_cell else f"{found['label'] or ''} {unit}"
        if names.is_named(names.DURATION, label) and fits_in(run, label, found["number"]):
            return found[0].replace(found["number"], "<timing>")
        return found[0]

    return tuple(cell and MEASURE.sub(masked, cell) for cell in row)
