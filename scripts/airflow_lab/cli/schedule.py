"""schedule."""

from datetime import datetime
from typing import Annotated, Any

from typer import Option

from airflow_lab import dates
from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json, show_table
from airflow_lab.errors import LabError
from airflow_lab.hints import option

TITLES = {
    "interval": "Interval semantics (CronDataIntervalTimetable): a run starts when its interval has ended",
    "trigger": "Trigger semantics (a plain cron string): a run starts at its logical date",
}
SHOWN_RUNS = 60


def moment(text: str) -> str:
    when = datetime.fromisoformat(text)
    return f"{when:%a %Y-%m-%d %H:%M}" + (f" {when:%z}" if when.utcoffset() else "")


def show_runs(runs: list[dict[str, Any]]) -> None:
    header = ["logical date", "data interval ends", "starts at"]
    rows = [[moment(run[key]) for key in ("logical_date", "interval_end", "starts_at")] for run in runs]
    if runs and "catchup_on" in runs[0]:
        header += ["catchup on", "catchup off"]
        for row, run in zip(rows, runs, strict=True):
            row += [
                "exists" if run[key] else "-" if run["catchup_on"] else "not yet"
                for key in ("catchup_on", "catchup_off")
            ]
    if len(rows) > SHOWN_RUNS:
        rows[SHOWN_RUNS // 2 : -SHOWN_RUNS // 2] = [[f"({len(rows) - SHOWN_RUNS} more)", *[""] * (len(header) - 1)]]
    show_table(header, rows, "  ")
    if runs and "catchup_on" in runs[0]:
        on, off = (sum(run[key] for run in runs) for key in ("catchup_on", "catchup_off"))
        show(f"  Unpaused at {option('until')}, it has {on} run(s) with catchup on and {off} with catchup off.")


def schedule(
    cron: Annotated[str | None, Option(help="A cron expression, or a preset such as @daily.")] = None,
    start: Annotated[str | None, Option(help="The start date.")] = None,
    until: Annotated[str | None, Option(help="Which runs exist by then. A day includes all of it.")] = None,
    zone: Annotated[str | None, Option(help="A time zone, such as America/New_York. By default, UTC.")] = None,
    dag: Annotated[str | None, Option(help="Take the schedule from this DAG.")] = None,
    format: options.Formatted = Format.text,
) -> None:
    """Show which runs a schedule makes, and when, from Airflow's own timetables."""
    if (dag and (cron or zone)) or not (dag or (cron and start)):
        example = f"{option('cron', '0 0 * * 1,5')} {option('start', '2020-08-15')}"
        raise LabError(f"Give a schedule and its start, as in {example}, or else {option('dag')}.")
    first = dates.parse(start).first.isoformat() if start else None
    last = dates.parse(until).last.isoformat() if until else None
    if first and last and last[:19] < first[:19]:
        raise LabError(f"{option('until')} ({until}) is before {option('start')} ({start}).")
    with open_lab() as lab:
        lab.cluster.require_up("api-server", "postgres")
        if dag:
            answer = lab.api.call("GET", "/lab/schedule/dag", dag=lab.refresh(dag).dag_id, start=first, until=last)
        else:
            answer = lab.api.call("GET", "/lab/schedule/cron", cron=cron, start=first, until=last, zone=zone or "UTC")
    if format is Format.json:
        show_json(answer)
        return
    for name, runs in answer.items():
        show(TITLES.get(name, name))
        show_runs(runs)
        show()
