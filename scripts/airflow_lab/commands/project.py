"""init, doctor, debug and test: a lab for the user's own DAGs."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from airflow_lab.commands import options
from airflow_lab.commands.options import Format
from airflow_lab.commands.terminal import open_lab, show, show_json


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="New, or a project that already has dags/.")] = Path(),
    empty: Annotated[bool, Option("--empty", help="Leave out the taxi example and dbt.")] = False,
) -> None:
    """Write a complete lab into a folder. Adds what is missing and overwrites nothing."""
    from airflow_lab import scaffold

    written, notes = scaffold.write(folder, empty=empty)
    for note in notes:
        show(note)
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    show(f"Wrote {len(written)} files. Next: {enter}make {'up' if empty else 'demo'}\n`make help` lists the commands.")


def doctor(format: options.Formatted = Format.text) -> None:
    """Say what is wrong with this machine, lab or DAG folder, and the fix. Exits 1 if anything is."""
    from airflow_lab.doctor import examine

    with open_lab() as lab:
        problems = list(examine(lab))
    if format is Format.json:
        show_json(problems)
    else:
        show("\n".join([*problems, f"{len(problems)} problem(s) found." if problems else "No problems found."]))
    raise typer.Exit(1 if problems else 0)


def debug(
    dag: options.Dag,
    date: options.Date = None,
    month: options.Month = None,
    task: Annotated[str | None, Option(help="Only this task, with the XComs of the lab's run for that date.")] = None,
    conf: options.Conf = None,
) -> None:
    """Run dag.test(), or one task, in one process with working breakpoints. The run history is not touched."""
    from airflow_lab import debugging
    from airflow_lab.commands.terminal import PlainReporter
    from airflow_lab.lab import Lab

    lab = Lab.at(Path.cwd(), PlainReporter())
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    when, given = options.one_date(date, month), options.parse_conf(conf)
    raise typer.Exit(1 if debugging.run(lab, dag, when, task, given, terminal=terminal) else 0)


def test(args: Annotated[str, Option(help="pytest's arguments, such as --keep-lab.")] = "") -> None:
    """Run this lab's tests with pytest, which has the `lab` fixture."""
    from airflow_lab.home import Home

    os.chdir(Home.find(Path.cwd()).root)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *shlex.split(args)])
