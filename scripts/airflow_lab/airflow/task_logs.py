"""Reads task logs straight from the folder that the workers write them to."""

import json
import os
import re
from pathlib import Path
from typing import Any

from airflow_lab.project.folder import Project

MOST_SKIMMED_BYTES = 1_000_000


def files(project: Project, dag_id: str, run_id: str, task_id: str | None = None) -> list[Path]:
    """Every try's log, oldest first."""
    folder = project.logs / f"dag_id={dag_id}" / f"run_id={run_id}"
    return sorted((folder / f"task_id={task_id}" if task_id else folder).rglob("*.log"), key=os.path.getmtime)


def of_try(project: Project, dag_id: str, run_id: str, task_id: str, index: int, number: int) -> Path | None:
    matching = [
        path
        for path in files(project, dag_id, run_id, task_id)
        if path.name == f"attempt={number}.log" and (index < 0 or re.search(rf"index={index}/", path.as_posix()))
    ]
    return matching[-1] if matching else None


def records(path: Path) -> list[dict[str, Any]]:
    parsed = []
    for line in path.read_text(errors="replace").splitlines():
        try:
            parsed.append(json.loads(line))
        except ValueError:
            parsed.append({"event": line})
    return parsed


def exception_text(record: dict[str, Any], *, all_frames: bool) -> str:
    """The exception, and where in the user's own code it was raised."""
    lines = []
    for exception in (record.get("error_detail") or [])[: None if all_frames else 1]:
        lines.append(f"{exception['exc_type']}: {exception['exc_value']}".rstrip())
        frames = exception["frames"]
        if not all_frames:
            frames = [frame for frame in frames if frame["filename"].startswith("/opt/airflow/dags/")][-1:]
        for frame in frames:
            lines.append(f"  at {frame['filename'].removeprefix('/opt/airflow/')}:{frame['lineno']} in {frame['name']}")
    return "\n".join(lines)


def error(path: Path | None) -> str:
    logged = records(path) if path else []
    for record in reversed(logged):
        if record.get("error_detail") and record.get("event") == "Task failed with exception":
            text = exception_text(record, all_frames=False)
            # A shell command's exception has only its exit code; the cause is in its output.
            output = [str(line["event"]) for line in logged if "SubprocessHook" in line.get("logger", "")]
            return "\n".join([text, *output[-12:]])
    complaints = [str(record["event"]).strip() for record in logged if record.get("level") in ("error", "critical")]
    return "\n".join(complaints[-3:]) or "The task left no error: its process or its worker was killed."


def remarks(paths: list[Path]) -> list[str]:
    """What a green run would otherwise hide: why a task skipped, its warnings, and failures that were forced."""
    found = []
    for record in (record for path in paths if path.stat().st_size < MOST_SKIMMED_BYTES for record in records(path)):
        if record.get("event") == "Skipping task." and record.get("reason"):
            found.append(f"{record.get('task_id')} skipped: {record['reason']}")
        elif record.get("level") in ("warning", "error") and str(record.get("logger")).startswith("airflow.task"):
            found.append(f"{record.get('task_id')}: {record.get('event')}")
    return list(dict.fromkeys(found))


def render(path: Path) -> str:
    lines = []
    for record in records(path):
        if not str(record.get("event")).startswith("::"):
            lines.append(f"{record.get('timestamp', '')[11:19]} {record.get('level', ''):7} {record.get('event')}")
            lines.append(exception_text(record, all_frames=True))
    return "\n".join(filter(None, lines))
