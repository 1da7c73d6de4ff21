"""status."""

import json
import textwrap
from collections import Counter, deque
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from airflow_lab.commands import options
from airflow_lab.commands.options import Format
from airflow_lab.commands.terminal import open_lab, show, show_json, show_rows

if TYPE_CHECKING:
    from airflow_lab.lab import Lab

QUERIES = {
    "dags": """
        SELECT dag_id AS dag, CASE WHEN is_paused THEN 'paused' WHEN is_draining THEN 'draining' ELSE 'on' END AS state,
            timetable_summary AS schedule,
            (SELECT count(*) FROM dag_run r WHERE r.dag_id = dag.dag_id AND state IN ('queued', 'running'))
                AS unfinished
        FROM dag WHERE NOT is_stale ORDER BY 1
    """,
    "import_errors": """
        SELECT filename AS file, substring(trim(stacktrace, E'\\n') FROM '[^\\n]*$') AS error FROM import_error
    """,
    "runs": """
        SELECT dag_id AS dag, to_char(logical_date, 'YYYY-MM-DD HH24:MI') AS logical_date, state,
            round(extract(epoch FROM end_date - start_date), 1) AS seconds
        FROM dag_run ORDER BY coalesce(start_date, queued_at) DESC LIMIT 8
    """,
}
TITLES = {
    "dags": "DAGs",
    "import_errors": "Files that do not import",
    "runs": "Recent runs",
    "faults": "Armed faults (`make heal` disarms them)",
    "alerts": "Recent alerts",
}


def recent_alerts(lab: "Lab") -> list[dict[str, Any]]:
    alerts = []
    with suppress(FileNotFoundError), (lab.data / "alerts.jsonl").open(errors="replace") as file:
        for line in deque(file, 5):
            with suppress(ValueError, KeyError):
                alert = json.loads(line)
                alerts.append({key: alert[key] for key in ("time", "dag", "task", "run", "error")})
    return alerts


def status(format: options.Formatted = Format.text) -> None:
    """Show services, DAGs, recent runs, armed faults and alerts. Exits 2 when a service is down."""
    from airflow_lab import faults, health

    with open_lab() as lab:
        containers = lab.containers()
        services = health.survey(lab, containers)
        report: dict[str, list[dict[str, Any]]] = {name: [] for name in TITLES}
        if not any(item.problem for item in services if item.name == "postgres"):
            report |= {name: lab.metadata.rows(query) for name, query in QUERIES.items()}
        armed = Counter(faults.armed(lab.home))
        report["faults"] = [
            {key: value for key, value in asdict(fault).items() if key != "map_index"} | {"times": times}
            for fault, times in armed.items()
        ]
        report["alerts"] = recent_alerts(lab)
    stopped = not any(container.running for container in containers)
    states = [{"service": item.name, "state": "stopped" if stopped else item.problem or "up"} for item in services]
    down = [item.name for item in services if item.problem]
    if format is Format.json:
        show_json({"ok": not down, "url": lab.url, "services": states, **report})
    elif stopped:
        show("The lab is down. Start it with `make up`.")
    else:
        show_rows(states)
        for alert in report["alerts"]:
            alert["error"] = textwrap.shorten(alert["error"], 200)
            del alert["run"]
        for name, title in TITLES.items():
            if report[name]:
                show(f"\n{title}")
                show_rows(report[name], "  ")
        show(f"\nDown: {', '.join(down)}. `make heal` brings them back." if down else f"\nUp at {lab.url}")
    if down:
        raise typer.Exit(2)
