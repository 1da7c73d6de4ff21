"""demo, up, down and reset."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_lab.cli import data, runs
from airflow_lab.cli.terminal import open_lab, show, show_rows
from airflow_lab.errors import LabError
from airflow_lab.hints import command, line

if TYPE_CHECKING:
    from airflow_lab.lab import Lab


def show_address(lab: "Lab") -> None:
    project = lab.project
    where = project.name_of(project.private_env if project.private_env.exists() else project.env_file)
    show(f"Airflow    {lab.cluster.url}  user admin, password {lab.cluster.settings.password}")
    port = lab.cluster.settings.warehouse_port
    show(f"Warehouse  postgresql://warehouse@127.0.0.1:{port}/warehouse  password in {where}")


def demo() -> None:
    """Start the lab and run its example, if it has one."""
    from airflow_lab.taxi import demo, facts

    with open_lab() as lab:
        lab.up()
        if has_example := facts.is_in(lab.project):
            demo.publish(lab)
    if has_example:
        runs.backfill()
        data.check()
        summary = demo.summarise(lab)
        show(f"\n{summary.headline}")
        show_rows(summary.rows, "  ")
        show(f"\n{summary.next_step}\n")
    else:
        show(f"This project has no example. Save a DAG, then: {line('trigger', dag='its_id')}\n")
    show_address(lab)


def up(workers: Annotated[int | None, typer.Option(help="How many Celery workers. Kept in .env.")] = None) -> None:
    """Start the lab, and return when it can run a task."""
    from airflow_lab.sandbox import lifetime

    with open_lab() as lab:
        lab.up(workers)
        lifetime.sweep()
    show_address(lab)


def down() -> None:
    """Stop the lab and keep everything."""
    with open_lab() as lab:
        lab.down()
    show(f"Stopped. Everything is kept; {command('up')} starts it again.")


def reset(yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """List what the lab itself made, and delete it after asking."""
    from airflow_lab.cluster.reset import inventory
    from airflow_lab.sandbox import lifetime

    with open_lab() as lab:
        items = inventory(lab.cluster)
        if (kept := lifetime.kept_folder(lab.project)).exists():
            items.append("the sandbox that --keep-lab left running")
        if not items:
            show("There is nothing to delete.")
            return
        show("This deletes:\n" + "\n".join(f"  {item}" for item in items))
        show("It keeps .env, your code, your `folders` and every other file in data/.")
        if not yes and not (sys.stdin.isatty() and typer.confirm("Delete?")):
            raise LabError(f"Nothing was deleted. {command('reset', yes=True)} deletes without asking.")
        lab.reset()
        lifetime.remove_if_unused(kept)
    show("Deleted.")
