"""init, doctor, debug and test: a lab for the user's own DAGs."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a project that has DAGs.")] = Path(),
    empty: Annotated[bool, Option("--empty", help="Leave the example out of a new folder.")] = False,
) -> None:
    """Write lab.toml. A new folder also gets a Makefile, a test and an example. Overwrites nothing."""
    from airflow_lab.taxi import template

    result = template.init_folder(folder, empty=empty)
    for note in result.notes:
        show(note)
    if result.written:
        show(f"Wrote {', '.join(dict.fromkeys(re.sub('/.*', '/', name) for name in result.written))}.")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    program = "make" if "Makefile" in result.written else "airflow-lab"
    show(f"Next: {enter}{program} {'demo' if result.is_new and not empty else 'up'}")


def makefile() -> None:
    """Write the make targets under .lab/, and print their path. A project's Makefile calls this."""
    from airflow_lab.project import bundled
    from airflow_lab.project.folder import Project

    show(os.path.relpath(bundled.write_targets(Project.find(Path.cwd()))))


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
    from airflow_lab.airflow import debugging, schedules
    from airflow_lab.cli.terminal import PlainReporter
    from airflow_lab.taxi import example

    # A spinner would draw over the debugger's prompt.
    lab = example.open_lab(Path.cwd(), PlainReporter())
    when, given = options.one_date(date, month), options.parse_conf(conf)
    found = lab.refresh(dag)
    if task:
        lab.runs.require_task(dag, task)
    tick = schedules.on(lab.api, found, when)[0] if when else None
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    raise typer.Exit(1 if debugging.run(lab.cluster, found, tick, task, given, terminal=terminal) else 0)


def test(args: Annotated[str, Option(help="pytest's arguments, such as --keep-lab.")] = "") -> None:
    """Run this lab's tests with pytest, which has the `lab` fixture."""

    from airflow_lab.project.folder import Project

    os.chdir(Project.find(Path.cwd()).root)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *shlex.split(args)])
