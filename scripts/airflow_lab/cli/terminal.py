"""What commands print: results on standard output, progress on standard error."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_lab.reporting import Reporter

if TYPE_CHECKING:
    from airflow_lab.lab import Lab

PLAIN_LINE_SECONDS = 5
# Text from data and logs must not be able to move the cursor or recolour the terminal.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def tame(text: str) -> str:
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


class PlainReporter(Reporter):
    def __init__(self) -> None:
        self._shown, self._at = "", time.monotonic() - PLAIN_LINE_SECONDS + 2

    def say(self, message: str) -> None:
        print(tame(message), file=sys.stderr, flush=True)

    def waiting(self, message: str) -> None:
        if message != self._shown and time.monotonic() - self._at > PLAIN_LINE_SECONDS:
            self._shown, self._at = message, time.monotonic()
            self.say(message)

    def close(self) -> None:
        """Clears whatever shows progress."""


class LiveReporter(PlainReporter):
    def __init__(self) -> None:
        from rich.console import Console

        self._status = Console(stderr=True).status("", refresh_per_second=5)

    def waiting(self, message: str) -> None:
        from rich.text import Text

        text = Text(tame(message))
        # One line, beside the spinner.
        text.truncate(self._status.console.width - 2, overflow="ellipsis")
        self._status.update(text)
        self._status.start()

    def close(self) -> None:
        self._status.stop()


@contextmanager
def reporting() -> Iterator[Reporter]:
    reporter = LiveReporter() if sys.stderr.isatty() else PlainReporter()
    try:
        yield reporter
    finally:
        reporter.close()


@contextmanager
def open_lab() -> Iterator["Lab"]:
    from airflow_lab.taxi import example

    with reporting() as reporter:
        yield example.open_lab(Path.cwd(), reporter)


def show(text: str = "") -> None:
    print(tame(text), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    """Never wraps or cuts a value, so that it can be copied and searched."""
    from rich.cells import cell_len

    values = list(rows)
    numeric = [any(isinstance(row[column], int | float | Decimal) for row in values) for column in range(len(header))]
    cells = [[tame("" if value is None else str(value)) for value in row] for row in (header, *values)]
    widths = [max(cell_len(row[column].split("\n")[0]) for row in cells) for column in range(len(header))]
    for row in cells:
        padded = [
            " " * (width - cell_len(cell)) + cell if right else cell + " " * (width - cell_len(cell))
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ]
        print((indent + "  ".join(padded)).rstrip())


def show_rows(rows: Sequence[Mapping[str, Any]], indent: str = "") -> None:
    if rows:
        show_table(list(rows[0]), (list(row.values()) for row in rows), indent)


def show_json(value: Any) -> None:
    def plain(item: Any) -> Any:
        if isinstance(item, Decimal) and item.is_finite():
            # A number wherever that loses no digit.
            return int(item) if item == int(item) else float(item) if Decimal(str(float(item))) == item else str(item)
        return item.isoformat() if hasattr(item, "isoformat") else str(item)

    print(json.dumps(value, indent=2, default=plain))
