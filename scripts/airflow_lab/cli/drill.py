"""drill, and how its report is shown."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json, show_table

if TYPE_CHECKING:
    from airflow_lab.drills.report import DagReport, Trial

SHOWN_NAMES = 8
SHOWN_FAILURES = 4
INTERRUPTED_EXIT_CODE = 130


def show_names(title: str, names: list[str]) -> None:
    if names:
        more = [f"and {len(names) - SHOWN_NAMES} more in report.json"] if len(names) > SHOWN_NAMES else []
        show(f"{title}: {'; '.join([*names[:SHOWN_NAMES], *more])}")


def show_indented(*texts: str | None) -> None:
    for text in filter(None, texts):
        show("\n".join(f"  {line}" for line in text.splitlines()))


def show_failure(trial: "Trial") -> None:
    show(f"\n{trial.scenario}, {trial.fault}:")
    show_indented(*trial.story, trial.error)
    for difference in trial.differences[:SHOWN_NAMES]:
        show(f"  {difference.summary}")
        rows = [["extra", *row] for row in difference.extra_rows]
        rows += [["missing", *row] for row in difference.missing_rows]
        if rows and difference.columns:
            show_table(["", *difference.columns], rows, "    ")
        show_indented(difference.advice)
    show_indented(trial.cause and f"Likely cause: {trial.cause}", f"Repeat: {trial.repeat}")


def show_dag(dag: "DagReport") -> None:
    from airflow_lab.drills.report import Verdict
    from airflow_lab.project.config import FILE, heading

    def verdict(trial: "Trial") -> str:
        return (
            f"{trial.verdict} ({trial.note})"
            if trial.note and trial.verdict is not Verdict.INCONCLUSIVE
            else trial.verdict
        )

    show(f"\n{dag.dag}, {dag.date}")
    rows = [[trial.scenario, trial.fault, trial.tries, trial.recovery_seconds, verdict(trial)] for trial in dag.trials]
    show_table(["scenario", "fault", "tries", "recovery (s)", "verdict"], rows)
    show_names("Written by the run", dag.changed)
    if dag.compared:
        show(f"Judged: {len(dag.compared)} tables, files, Variables and hosts' calls, all named in report.json")
    show_names("Left out", dag.left_out)
    show_names("Not judged", dag.not_judged)
    show_names("Notices, which fail nothing", dag.notices)
    if dag.recorded:
        show("\nRecorded. Review these for secrets and personal data before you commit them:")
        show_indented(*dag.recorded)
        show(f'They answer for this date only, so pin it in {FILE}:\n{heading("drills", dag.dag)}\ndate = "{dag.date}"')
    failures = [trial for trial in dag.trials if trial.verdict is Verdict.FAIL]
    for trial in failures[:SHOWN_FAILURES]:
        show_failure(trial)
    if len(failures) > SHOWN_FAILURES:
        show(f"\n{len(failures) - SHOWN_FAILURES} more failures are in report.json.")
    for note in dict.fromkeys(trial.note for trial in dag.trials if trial.verdict is Verdict.INCONCLUSIVE):
        show(f"\n{note}")


def drill(
    dag: Annotated[str | None, Option(help="By default, all in lab.toml, through every scenario.")] = None,
    date: options.Date = None,
    month: options.Month = None,
    only: Annotated[
        str | None, Option(help="rerun, crash-after, cut-write, order, late-rerun, outage, default or all.")
    ] = None,
    record: Annotated[bool, Option("--record", help="Send each new HTTP read out once, and save its reply.")] = False,
    format: options.Formatted = Format.text,
) -> None:
    """Crash a DAG in every way, in a sandbox, and compare the data it leaves with a clean run's."""
    from airflow_lab.drills.drill import Drills
    from airflow_lab.drills.report import Ending, Verdict

    with open_lab() as lab, Drills(lab) as drills:
        report = drills.run(dag.split(",") if dag else [], options.one_date(date, month), only, record=record)
    if format is Format.json:
        show_json(report.as_json())
    else:
        for one in report.dags:
            show_dag(one)
        show()
        show_names("Not carried into the sandbox (see `carry` in lab.toml)", report.not_carried)
        show(f"JSON, JUnit XML and task logs: {lab.project.name_of(report.folder)}")
        show(report.summary)
    if report.ending is Ending.INTERRUPTED:
        raise typer.Exit(INTERRUPTED_EXIT_CODE)
    raise typer.Exit({Verdict.PASS: 0, Verdict.FAIL: 1}.get(report.verdict, 2))
