"""logs, shell and airflow: looking inside the containers."""

import os
import shlex
import sys
from typing import Annotated, NoReturn

from typer import Option

from airflow_lab.cli import options
from airflow_lab.cli.terminal import open_lab, show
from airflow_lab.errors import LabError
from airflow_lab.hints import command, option


def enter(service: str, *command: str) -> NoReturn:
    """Hands the terminal to a command in a container."""
    from airflow_lab.project.access import open_to_containers

    with open_lab() as lab:
        open_to_containers(lab.project)
        container = lab.cluster.running(service)
    interactive = "-it" if sys.stdin.isatty() and sys.stdout.isatty() else "-i"
    os.execvp("docker", ["docker", "exec", interactive, container.id, *command])


def shell() -> None:
    """Open a shell in a worker."""
    enter("worker", "bash")


def airflow(args: Annotated[str, Option(help="Airflow's arguments, such as 'dags list'.")] = "--help") -> None:
    """Run Airflow's own CLI in a worker."""
    try:
        words = shlex.split(args)
    except ValueError as error:
        raise LabError(f"{option('args')} cannot be split into words: {error}.") from None
    enter("worker", "airflow", *words)


def logs(
    service: Annotated[str | None, Option(help="One service. By default, the last lines of each.")] = None,
    dag: Annotated[str | None, Option(help="Show this DAG's task logs instead.")] = None,
    task: Annotated[str | None, Option(help="By default, every task.")] = None,
    date: options.Date = None,
    month: options.Month = None,
) -> None:
    """Show the logs of services, or of a DAG's tasks. Without a date, those of its latest run."""
    from airflow_lab.airflow import task_logs

    when = options.one_date(date, month)
    if (task or when) and not dag:
        raise LabError(f"Give {option('dag')} too.")
    with open_lab() as lab:
        if dag:
            lab.cluster.require_up("postgres")
            runs = lab.runs.on(lab.refresh(dag), when) if when else lab.metadata.query("latest_run", dag=dag)
            paths = [path for run in runs for path in task_logs.files(lab.project, dag, run["run_id"], task)]
            if not paths:
                lab.refresh(dag)
                if task:
                    lab.runs.require_task(dag, task)
                raise LabError(f"{task or dag} has no logs: it has not run yet.")
            sections = {str(path.relative_to(lab.project.logs)): task_logs.render(path) for path in paths}
        else:
            containers = lab.cluster.select(service) if service else lab.cluster.containers()
            if not containers:
                raise LabError(f"The lab has not been started. Run {command('up')}.")
            sections = {container.name: container.log(200 if service else 20) for container in containers}
    for title, text in sections.items():
        show(f"==> {title}\n{lab.cluster.redact(text)}\n")
