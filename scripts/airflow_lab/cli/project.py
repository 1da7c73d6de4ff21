"""init, doctor, debug, test, pytest and venv: a lab for the user's own DAGs."""

import os
import re
import shlex
import subprocess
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
    listen: Annotated[
        int | None, Option(min=1, max=65535, help="Wait for VS Code or another debugpy client on this port: 5678.")
    ] = None,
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
    failed = debugging.run(lab.cluster, found, tick, task, given, terminal=in_terminal(), listen=listen)
    raise typer.Exit(1 if failed else 0)


def in_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def test(args: Annotated[str, Option(help="pytest's arguments, such as --keep-lab.")] = "") -> None:
    """Run this lab's tests with pytest, which has the `lab` fixture."""

    from airflow_lab.project.folder import Project

    os.chdir(Project.find(Path.cwd()).root)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *options.words(args)])


def pytest(args: Annotated[str, Option(help="pytest's arguments, such as 'tests/dags -x'.")] = "") -> None:
    """Run the tests that import Airflow, in the lab's image: on a copy, with no cluster, network or .env."""
    from airflow_lab.cluster import starting, throwaway

    words = options.words(args)
    with open_lab() as lab:
        image = starting.ensure_images(lab.cluster).airflow
    with throwaway.container(lab.project, image, terminal=in_terminal()) as python:
        code = subprocess.run([*python, "-m", "pytest", "-p", "lab_runtime.project_tests", *words]).returncode
    raise typer.Exit(code)


def venv() -> None:
    """Make .lab/venv, a virtual environment with the lab's Python packages, for your editor."""
    from airflow_lab.cluster import editor

    with open_lab() as lab:
        python = editor.make_environment(lab.cluster)
    show(f"Choose this interpreter in your editor: {python}")
