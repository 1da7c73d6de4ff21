"""fail, kill and heal."""

from typing import Annotated

from typer import Option

from airflow_lab.cli import options
from airflow_lab.cli.terminal import open_lab, show
from airflow_lab.hints import command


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
