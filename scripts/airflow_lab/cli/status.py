"""status."""

import json
import textwrap
from collections import Counter, deque
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import typer

from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json, show_rows
from airflow_lab.hints import command

if TYPE_CHECKING:
    from airflow_lab.lab import Lab

TITLES = {
    "dags": "DAGs",
    "import_errors": "Files that do not import",
    "runs": "Recent runs",
    "faults": f"Armed faults ({command('heal')} disarms them)",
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
    from airflow_lab.airflow import faults

    with open_lab() as lab:
        containers = lab.cluster.containers()
        services = lab.health.survey(containers)
        report: dict[str, list[dict[str, Any]]] = {name: [] for name in TITLES}
        if not any(item.problem for item in services if item.name == "postgres"):
            report |= {
                "dags": lab.metadata.query("status_dags"),
                "import_errors": lab.metadata.query("status_import_errors"),
                "runs": lab.metadata.query("status_runs"),
            }
        armed = Counter(faults.armed(lab.project))
        report["faults"] = [
            {key: value for key, value in asdict(fault).items() if key != "map_index"} | {"times": times}
            for fault, times in armed.items()
        ]
        report["alerts"] = recent_alerts(lab)
    stopped = not any(container.running for container in containers)
    states = [{"service": item.name, "state": "stopped" if stopped else item.state} for item in services]
    down = [item.name for item in services if item.problem]
    if format is Format.json:
        show_json({"ok": not down, "url": lab.cluster.url, "services": states, **report})
    elif stopped:
        show(f"The lab is down. Start it with {command('up')}.")
    else:
        show_rows(states)
        for alert in report["alerts"]:
            alert["error"] = textwrap.shorten(alert["error"], 200)
            del alert["run"]
        for name, title in TITLES.items():
            if report[name]:
                show(f"\n{title}")
                show_rows(report[name], "  ")
        show(
            f"\nDown: {', '.join(down)}. {command('heal')} brings them back." if down else f"\nUp at {lab.cluster.url}"
        )
    if down:
        raise typer.Exit(2)
