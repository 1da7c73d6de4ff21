"""fail, kill, heal and drill."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json, show_table
from airflow_lab.hints import command

if TYPE_CHECKING:
    from airflow_lab.drills.report import DagReport, Trial

SHOWN_NAMES = 8


def fail(
    dag: options.Dag,
    task: Annotated[str, Option(help="The task's id, with its group: group.task.")],
    how: Annotated[str, Option(help="raise, kill or hang. A hang lasts until the task's timeout, or heal.")] = "raise",
    when: Annotated[str, Option(help="before the work, or after it but before Airflow hears of it.")] = "before",
    times: Annotated[int, Option(help="How many tries to strike.")] = 1,
) -> None:
    """Arm a fault for a task's next tries."""
    with open_lab() as lab:
        lab.fail(dag, task, how, when, times)
    show(f"Armed: {how} {when} the work of {dag}.{task}, {times} time(s). Now run it; {command('heal')} disarms.")


def kill(service: Annotated[str, Option(help="Any service: worker, worker-2, scheduler, postgres...")]) -> None:
    """Send SIGKILL to a service."""
    with open_lab() as lab:
        killed = lab.kill(service)
    show(f"Killed {', '.join(killed)}." if killed else f"{service} was down already.")
    show(f"{command('heal')} brings it back.")


def heal() -> None:
    """Disarm every fault and bring every service back."""
    with open_lab() as lab:
        lab.heal()
    show("Nothing is armed, and every service is up.")


def show_names(title: str, names: list[str]) -> None:
    if names:
        more = len(names) - SHOWN_NAMES
        show(f"{title}: {'; '.join(names[:SHOWN_NAMES])}" + f"; and {more} more in report.json" * (more > 0))


def show_failure(trial: "Trial") -> None:
    show(f"\n{trial.scenario}, {trial.fault}:")
    if trial.error:
        show("\n".join(f"  {line}" for line in trial.error.splitlines()))
    for difference in trial.differences[:SHOWN_NAMES]:
        show(f"  {difference.summary}")
        rows = [["extra", *row] for row in difference.extra_rows] + [
            ["missing", *row] for row in difference.missing_rows
        ]
        if rows and difference.columns:
            show_table(["", *difference.columns], rows, "    ")
    show(f"  Likely cause: {trial.cause}\n  Repeat: {trial.repeat}")


def show_dag(dag: "DagReport", summary: str) -> None:
    show(f"\n{dag.dag}, {dag.date}")
    rows = [
        [
            trial.scenario,
            trial.fault,
            trial.tries,
            trial.recovery_seconds,
            trial.verdict + f" ({trial.note})" * (bool(trial.note) and trial.verdict != "INCONCLUSIVE"),
        ]
        for trial in dag.trials
    ]
    show_table(["scenario", "fault", "tries", "recovery (s)", "verdict"], rows)
    if dag.compared:
        show(f"Compared: {len(dag.compared)} tables and files, but not the lab's alerts, locks and temporary files")
    show_names("Written by the run", dag.changed)
    show_names("Left out", dag.left_out)
    for trial in dag.trials:
        if trial.verdict == "FAIL":
            show_failure(trial)
        elif trial.verdict == "INCONCLUSIVE" and trial.note not in summary:
            show(f"\n{trial.note}")


def drill(
    dag: Annotated[str | None, Option(help="By default, all in lab.toml, through every scenario.")] = None,
    date: options.Date = None,
    month: options.Month = None,
    only: Annotated[str | None, Option(help="rerun, crash-after, cut-write, order, outage, default or all.")] = None,
    format: options.Formatted = Format.text,
) -> None:
    """Crash a DAG in every way, on a copy of the lab, and compare the data it leaves."""
    from airflow_lab.drills.drill import drill

    with open_lab() as lab:
        report = drill(lab, dag.split(",") if dag else [], options.one_date(date, month), only)
    if format is Format.json:
        show_json(report.as_json())
    else:
        for one in report.dags:
            show_dag(one, report.summary)
        show()
        show_names("Not carried into the copy (see `carry` in lab.toml)", report.not_carried)
        show(f"JSON, JUnit XML and task logs: {report.folder.relative_to(lab.project.root)}")
        show(report.summary)
    raise typer.Exit({"PASS": 0, "FAIL": 1}.get(report.verdict, 2))
