"""logs, shell and airflow: looking inside the containers."""

import os
import shlex
import sys
from typing import Annotated, NoReturn

from typer import Option

from airflow_lab.commands import options
from airflow_lab.commands.terminal import open_lab, show
from airflow_lab.errors import LabError

LATEST_RUN = "SELECT run_id FROM dag_run WHERE dag_id = %s ORDER BY start_date DESC NULLS LAST LIMIT 1"


def enter(service: str, *command: str) -> NoReturn:
    """Hands the terminal to a command in a container."""
    from airflow_lab import health

    with open_lab() as lab:
        lab.home.open_to_containers()
        container = next(one for one in health.require_up(lab, service) if one.service == service and one.running)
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
        raise LabError(f"ARGS cannot be split into words: {error}.") from None
    enter("worker", "airflow", *words)


def logs(
    service: Annotated[str | None, Option(help="One service. By default, the last lines of each.")] = None,
    dag: Annotated[str | None, Option(help="Show this DAG's task logs instead.")] = None,
    task: Annotated[str | None, Option(help="By default, every task.")] = None,
    date: options.Date = None,
    month: options.Month = None,
) -> None:
    """Show the logs of services, or of a DAG's tasks. Without a date, those of its latest run."""
    from airflow_lab import cluster, health
    from airflow_lab.runs import task_logs

    when = options.one_date(date, month)
    if (task or when) and not dag:
        raise LabError("Give the DAG too.")
    with open_lab() as lab:
        if dag:
            health.require_up(lab, "postgres")
            runs = lab.runs_on(lab.dag(dag), when) if when else lab.metadata.rows(LATEST_RUN, [dag])
            paths = [path for run in runs for path in task_logs.files(lab.home, dag, run["run_id"], task)]
            if not paths:
                lab.dag(dag)
                if task:
                    lab.require_task(dag, task)
                raise LabError(f"{task or dag} has no logs: it has not run yet.")
            sections = {str(path.relative_to(lab.home.logs)): task_logs.render(path) for path in paths}
        else:
            containers = cluster.select(lab, service) if service else lab.containers()
            if not containers:
                raise LabError("The lab has not been started. Run `make up`.")
            sections = {container.name: container.log(200 if service else 20) for container in containers}
    for title, text in sections.items():
        show(f"==> {title}\n{lab.redact(text)}\n")
