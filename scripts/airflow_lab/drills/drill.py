"""A whole drill: one copy of the lab, and one DAG after another on it."""

import json
import shutil
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from airflow_lab import dates
from airflow_lab.drills import planning, scenarios, stage
from airflow_lab.drills.judge import Judge
from airflow_lab.drills.report import DagReport, Report
from airflow_lab.errors import LabError, unknown
from airflow_lab.files import write_whole
from airflow_lab.hints import command
from airflow_lab.lab import Lab

KEPT_REPORTS = 20


def chosen_scenarios(only: str | None) -> tuple[str, ...]:
    if not only:
        return scenarios.DEFAULT
    names = [name.strip() for name in only.split(",")]
    for name in names:
        if name not in (*scenarios.ALL, "default", "all"):
            raise unknown("scenario", name, (*scenarios.ALL, "default", "all"))
    wanted = {*names, *(scenarios.DEFAULT if "default" in names else ())}
    return tuple(name for name in scenarios.ALL if name in wanted or "all" in wanted)


def new_report(origin: Lab) -> Report:
    reports, now = origin.project.state / "drills", datetime.now(UTC)
    reports.mkdir(exist_ok=True)
    for old in sorted(reports.iterdir())[: -KEPT_REPORTS + 1]:
        shutil.rmtree(old)
    folder = tempfile.mkdtemp(prefix=f"{now:%Y%m%d-%H%M%S}-", dir=reports)
    return Report(Path(folder), now.isoformat(timespec="seconds"))


def drill(origin: Lab, dag_ids: list[str], date: str | None = None, only: str | None = None) -> Report:
    """With no DAG: every DAG in lab.toml, through every scenario."""
    began = time.monotonic()
    declared = origin.project.config
    names = chosen_scenarios(only if dag_ids else only or "all")
    if not (dag_ids := dag_ids or list(declared.drills)):
        raise LabError(f"Name a DAG, as in {command('drill', dag='my_dag')}, or list some under [drills] in lab.toml.")
    # Bad usage is refused before a cluster is started for it.
    chosen = {
        dag_id: planning.choose(origin, origin.refresh(dag_id), declared.drill(dag_id), date) for dag_id in dag_ids
    }
    report = new_report(origin)
    origin.reporter.say(f"Drilling {', '.join(dag_ids)} on a disposable copy of the lab: {', '.join(names)}.")
    with stage.copy_of(origin) as (lab, report.not_carried):
        base = stage.Checkpoint.save(lab, "base") if len(chosen) > 1 else None
        for dag_id, tick in chosen.items():
            if base:
                base.restore()
            report.dags.append(DagReport(dag_id, dates.show(tick.logical_date)))
            Judge(origin, lab, report.dags[-1], declared.drill(dag_id), tick, report.folder / "logs" / dag_id).run(
                names
            )
    report.seconds = round(time.monotonic() - began, 1)
    report.save()
    write_whole(origin.project.shared / "last-drill.json", json.dumps(report.as_json()), 0o644)
    return report
