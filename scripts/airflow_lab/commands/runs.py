"""trigger, backfill and clear."""

import re
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_lab import dates
from airflow_lab.commands import options
from airflow_lab.commands.options import Format
from airflow_lab.commands.terminal import open_lab, show, show_json
from airflow_lab.errors import LabError

if TYPE_CHECKING:
    from airflow_lab.lab import Lab
    from airflow_lab.runs.outcome import Outcome, Run

DEMO_DAG, DEMO_MONTH = "taxi_daily", "2024-01"
SHOWN_ERRORS = 5


def run_and_report(action: Callable[["Lab"], "Outcome"], format: Format) -> None:
    started = time.time()
    with open_lab() as lab:
        outcome = action(lab)
    if format is Format.json:
        show_json({"ok": bool(outcome), "runs": [asdict(run) for run in outcome.runs]})
    else:
        show_failures(lab, [run for run in outcome.runs if not run.ok])
        if len(outcome.runs) == 1 and outcome:
            show_remarks(lab, outcome.runs[0], started)
        succeeded = sum(run.ok for run in outcome.runs)
        skipped = sum(task.state == "skipped" for run in outcome.runs for task in run.tasks)
        notes = f", {skipped} task(s) skipped" * bool(skipped)
        show(f"{succeeded} of {len(outcome.runs)} runs succeeded in {time.time() - started:.1f} s{notes}.")
    if not outcome:
        raise typer.Exit(1)


def show_remarks(lab: "Lab", run: "Run", since: float) -> None:
    from airflow_lab.runs import task_logs

    logs = [path for path in task_logs.files(lab.home, run.dag_id, run.run_id) if path.stat().st_mtime >= since]
    remarks = task_logs.remarks(logs)
    for remark in remarks[:SHOWN_ERRORS]:
        show(textwrap.shorten(remark, 300))
    if len(remarks) > SHOWN_ERRORS:
        show(f"And {len(remarks) - SHOWN_ERRORS} more: make logs DAG={run.dag_id}")


def show_failures(lab: "Lab", failed: list["Run"]) -> None:
    alike: dict[str, list[Run]] = defaultdict(list)
    for run in failed:
        alike[run.error].append(run)
    for error, (first, *others) in list(alike.items())[:SHOWN_ERRORS]:
        name = dates.show(first.logical_date) if first.logical_date else first.run_id
        show(f"FAILED {first.dag_id} {name}" + f" and {len(others)} more" * bool(others))
        show("\n".join(f"  {line}" for line in error.splitlines()))
        if first.logical_date is None and re.search(r"'(ds|ds_nodash|ts|logical_date|data_interval_\w+)'", error):
            show("  This run has no logical date. Add DATE=.")
        show(f"  {lab.url}/dags/{first.dag_id}/runs/{first.run_id}")


def trigger(
    dag: options.Dag,
    date: options.Date = None,
    month: options.Month = None,
    conf: options.Conf = None,
    format: options.Formatted = Format.text,
) -> None:
    """Run a DAG once and wait. A date that already ran runs again, without its old conf."""
    when, given = options.one_date(date, month), options.parse_conf(conf)
    run_and_report(lambda lab: lab.trigger(dag, when, given), format)


def backfill(
    dag: options.Dag = DEMO_DAG,
    first: options.First = None,
    last: options.Last = None,
    month: options.Month = None,
    conf: options.Conf = None,
    format: options.Formatted = Format.text,
) -> None:
    """Run every logical date in a range, both ends included, and wait. By default, January 2024."""
    span, given = options.one_range(month, first, last) or (DEMO_MONTH, DEMO_MONTH), options.parse_conf(conf)
    run_and_report(lambda lab: lab.backfill(dag, *span, given), format)


def clear(
    dag: options.Dag,
    date: options.Date = None,
    month: options.Month = None,
    task: Annotated[str | None, typer.Option(help="By default, every task.")] = None,
    format: options.Formatted = Format.text,
) -> None:
    """Run a task and its downstream again, and wait."""
    when = options.one_date(date, month)
    if when is None:
        raise LabError("Give the DATE of the run to clear.")
    run_and_report(lambda lab: lab.clear(dag, when, task), format)
