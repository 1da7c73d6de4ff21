"""The entry point: every command, and how errors end."""

import errno
import signal
import sys
import traceback
from typing import Annotated

import typer

from airflow_lab import __version__
from airflow_lab.cli import cluster, data, drill, failures, inside, options, project, runs, schedule, stand_ins, status
from airflow_lab.cli.terminal import tame
from airflow_lab.errors import BrokenDag, LabError

app = typer.Typer(
    help="A real Airflow 3 cluster that shows whether a DAG's data survives crashes. Exits 0: done and right; "
    "1: a run, check or drill failed; 2: could not tell.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    project.init,
    cluster.demo,
    cluster.up,
    cluster.down,
    cluster.reset,
    status.status,
    project.doctor,
    inside.logs,
    inside.shell,
    inside.airflow,
    data.seed,
    runs.trigger,
    runs.backfill,
    runs.clear,
    data.check,
    data.sql,
    stand_ins.s3,
    stand_ins.mail,
    schedule.schedule,
    failures.fail,
    failures.kill,
    failures.heal,
    drill.drill,
    project.debug,
    project.test,
    project.pytest,
    project.venv,
):
    app.command()(command)
app.command(hidden=True)(project.makefile)


def show_version(asked: bool) -> None:
    if asked:
        print(f"airflow-lab {__version__}")
        raise typer.Exit


@app.callback()
def common_options(
    version: Annotated[bool, typer.Option("--version", callback=show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Ending as Ctrl-C does lets a drill remove its sandbox.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    try:
        app(options.normalise(sys.argv[1:]), prog_name="airflow-lab")
    except LabError as error:
        print(tame(str(error)), file=sys.stderr)
        sys.exit(1 if isinstance(error, BrokenDag) else 2)
    except OSError as error:
        fix = {errno.ENOSPC: " Free some disk space.", errno.EACCES: " Check who owns it."}.get(error.errno or 0)
        if fix is None:
            traceback.print_exc()
        else:
            print(f"{error.filename or 'The lab'}: {error.strerror}.{fix}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        # Python's own exit code would be 1, which means that a run, a check or a drill failed.
        traceback.print_exc()
        sys.exit(2)
