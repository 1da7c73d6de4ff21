"""The Lab page: charts, recent alerts and the last drill."""

import json
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from lab_runtime import charts
from lab_runtime.paths import DATA, SHARED

SHOWN_ALERTS = 10
TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)


def recent_alerts() -> list[Any]:
    alerts = []
    with suppress(FileNotFoundError), (DATA / "alerts.jsonl").open(errors="replace") as file:
        for line in reversed(deque(file, SHOWN_ALERTS)):
            with suppress(ValueError):
                alerts.append(json.loads(line))
    return alerts


def last_drill() -> Any:
    with suppress(FileNotFoundError):
        return json.loads((SHARED / "last-drill.json").read_text())
    return None


def render() -> str:
    template = TEMPLATES.get_template("page.html")
    return template.render(charts=charts.draw_all(), alerts=recent_alerts(), drill=last_drill())
