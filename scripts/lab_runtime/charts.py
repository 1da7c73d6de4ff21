"""The Lab page's charts: queries in plugins/*/charts/, laid out month by month.

A file starts with `-- title:`, `-- kind:` and `-- empty:` lines. By kind, its query returns:
days: series, day, value; bars: series, month, label, value; table: anything.
"""

import calendar
import os
import re
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import psycopg2

from lab_runtime.paths import PLUGINS

MOST_MONTHS = 12
MOST_ROWS = 100


@dataclass(frozen=True)
class Tile:
    month: date
    values: dict[Any, float | None]
    months_missing_before: int


@dataclass(frozen=True)
class Series:
    name: str
    tiles: list[Tile]
    earlier_months: int

    @property
    def peak(self) -> float:
        return max(value or 0 for tile in self.tiles for value in tile.values.values()) or 1


@dataclass
class Chart:
    title: str
    kind: str
    empty: str
    error: str | None = None
    series: list[Series] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)


def by_month(kind: str, rows: list[tuple[Any, ...]]) -> list[Series]:
    grouped: dict[str, dict[date, dict[Any, float | None]]] = defaultdict(lambda: defaultdict(dict))
    for name, day, *label, value in rows:
        month = date(day.year, day.month, 1)
        if kind == "days" and month not in grouped[name]:
            grouped[name][month] = dict.fromkeys(range(1, calendar.monthrange(day.year, day.month)[1] + 1))
        grouped[name][month][day.day if kind == "days" else label[0]] = float(value)
    series = []
    for name, months in grouped.items():
        shown = sorted(months)[-MOST_MONTHS:]
        numbers = [month.year * 12 + month.month for month in shown]
        gaps = [0, *(later - earlier - 1 for earlier, later in zip(numbers, numbers[1:], strict=False))]  # noqa: RUF007
        tiles = [Tile(month, months[month], gap) for month, gap in zip(shown, gaps, strict=True)]
        series.append(Series(name, tiles, len(months) - len(shown)))
    return series


def draw(path: Path) -> Chart:
    query = path.read_text(encoding="utf-8-sig")
    header = dict(re.findall(r"(?m)^-- (title|kind|empty): (.*)$", query))
    chart = Chart(header.get("title", path.stem), header.get("kind", "table"), header.get("empty", "Nothing yet."))
    try:
        options = "-c default_transaction_read_only=on -c statement_timeout=10s"
        with closing(psycopg2.connect(os.environ["AIRFLOW_CONN_WAREHOUSE"], options=options)) as db:
            cursor = db.cursor()
            cursor.execute(query)
            if chart.kind == "table":
                chart.header = [column.name for column in cursor.description or ()]
                chart.rows = cursor.fetchmany(MOST_ROWS)
            else:
                chart.series = by_month(chart.kind, cursor.fetchall())
    except (psycopg2.Error, ValueError, TypeError, AttributeError, IndexError) as error:
        chart.error = f"{path.relative_to(PLUGINS)}: {error}"
    return chart


def draw_all() -> list[Chart]:
    return [draw(path) for path in sorted(PLUGINS.glob("*/charts/*.sql"))]
