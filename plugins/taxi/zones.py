"""Reads TLC's zone table."""

import csv
from pathlib import Path

from taxi.errors import SourceUnavailable


def read_boroughs(path: Path) -> dict[int, str]:
    """Each zone id's borough. `NA` and `N/A` are real values."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [{name.lower(): value for name, value in row.items()} for row in csv.DictReader(file)]
        boroughs = {int(row["locationid"]): row["borough"] for row in rows}
    except (KeyError, ValueError, TypeError, AttributeError, csv.Error):
        boroughs = {}
    if not boroughs:
        raise SourceUnavailable(
            "the answer is not a zone table with LocationID and Borough. Check TAXI_SOURCE_URL, then run again."
        )
    return boroughs
