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
from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json
from airflow_lab.errors import LabError
from airflow_lab.hints import line, option

if TYPE_CHECKING:
    from airflow_lab.airflow.outcome import Outcome, Run
    from airflow_lab.lab import Lab

SHOWN_ERRORS = 5
DOWNSTREAM_SECONDS = 60


def run_and_report(action: Callable[["Lab"], "Outcome"], format: Format, downstream_seconds: float = 0) -> None:
    started = time.time()
    with open_lab() as lab:
        outcome = action(lab)
        seconds = time.time() - started
        downstream = lab.downstream(outcome, downstream_seconds)
    if format is Format.json:
        runs = [asdict(run) for run in outcome.runs]
        show_json({"ok": bool(outcome), "runs": runs, "downstream": [asdict(one) for one in downstream]})
    else:
        show_failures(lab, [run for run in outcome.runs if not run.ok])
        if len(outcome.runs) == 1 and outcome:
            show_remarks(lab, outcome.runs[0], started)
        # Failures first, since a backfill can start many.
        for one in sorted(downstream, key=lambda one: one.state != "failed")[:SHOWN_ERRORS]:
            show(one.describe(lab.cluster.url))
        if len(downstream) > SHOWN_ERRORS:
            show(f"And {len(downstream) - SHOWN_ERRORS} more downstream: {option('format', 'json')} lists all.")
        succeeded = sum(run.ok for run in outcome.runs)
        skipped = sum(task.state == "skipped" for run in outcome.runs for task in run.tasks)
        notes = f", {skipped} task(s) skipped" * bool(skipped)
        show(f"{succeeded} of {len(outcome.runs)} runs succeeded in {seconds:.1f} s{notes}.")
    if not outcome:
        raise typer.Exit(1)


def show_remarks(lab: "Lab", run: "Run", since: float) -> None:
    from airflow_lab.airflow import task_logs

    logs = [path for path in task_logs.files(lab.project, run.dag_id, run.run_id) if path.stat().st_mtime >= since]
    remarks = task_logs.remarks(logs)
    for remark in remarks[:SHOWN_ERRORS]:
        show(textwrap.shorten(remark, 300))
    if len(remarks) > SHOWN_ERRORS:
        show(f"And {len(remarks) - SHOWN_ERRORS} more: {line('logs', dag=run.dag_id)}")


def show_failures(lab: "Lab", failed: list["Run"]) -> None:
    alike: dict[str, list[Run]] = defaultdict(list)
    for run in failed:
        alike[run.error].append(run)
    for error, (first, *others) in list(alike.items())[:SHOWN_ERRORS]:
        name = dates.show(first.logical_date) if first.logical_date else first.run_id
        show(f"FAILED {first.dag_id} {name}" + f" and {len(others)} more" * bool(others))
        show("\n".join(f"  {text}" for text in error.splitlines()))
        if first.logical_date is None and re.search(r"'(ds|ds_nodash|ts|logical_date|data_interval_\w+)'", error):
            show(f"  This run has no logical date. Add {option('date', '2024-01-15')}, for instance.")
        show(f"  {lab.cluster.url}/dags/{first.dag_id}/runs/{first.run_id}")


def trigger(
    dag: options.Dag,
    date: options.Date = None,
    month: options.Month = None,
    conf: options.Conf = None,
    format: options.Formatted = Format.text,
) -> None:
    """Run a DAG once and wait. A date that already ran runs again, without its old conf."""
    when, given = options.one_date(date, month), options.parse_conf(conf)
    run_and_report(lambda lab: lab.trigger(dag, when, given), format, DOWNSTREAM_SECONDS)


def backfill(
    dag: Annotated[str | None, typer.Option(help="The DAG's id.")] = None,
    first: options.First = None,
    last: options.Last = None,
    month: options.Month = None,
    conf: options.Conf = None,
    format: options.Formatted = Format.text,
) -> None:
    """Run every logical date in a range, both ends included, and wait. An example has a default DAG and range."""
    from airflow_lab.taxi import facts

    span, given = options.one_range(month, first, last), options.parse_conf(conf)

    def run(lab: "Lab") -> "Outcome":
        if not (dag and span) and not facts.is_in(lab.project):
            raise LabError(f"Give {option('dag')}, and {option('month')} or else {option('from')} and {option('to')}.")
        start, end = span or (f"{facts.DEMO_MONTH:%Y-%m}", None)
        return lab.backfill(dag or facts.DEMO_DAG, start, end, given)

    run_and_report(run, format)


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
        raise LabError(f"Give the {option('date')} of the run to clear.")
    run_and_report(lambda lab: lab.clear(dag, when, task), format)
