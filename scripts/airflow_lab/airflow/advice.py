"""The line to add to lab.toml, for the errors that one line mends."""

import json
import re
from collections.abc import Iterable

from airflow_lab.project.folder import Project

# Airflow's words, and those of the Postgres drivers.
UNDEFINED_CONNECTION = re.compile(r"The conn_id `([\w.-]+)` isn't defined")
UNKNOWN_POSTGRES_HOST = re.compile(r"""(?:could not translate host name|failed to resolve host) ["']([\w.-]+)["']""")


def toml_key(name: str) -> str:
    return json.dumps(name) if "." in name else name


def for_error(project: Project, error: str) -> str:
    """A sentence to show below the error, or nothing."""
    if found := UNDEFINED_CONNECTION.search(error):
        return for_connection(project, found[1])
    if (found := UNKNOWN_POSTGRES_HOST.search(error)) and not is_declared_host(project, found[1]):
        line = f'{toml_key(found[1])} = "postgres://USER:PASSWORD@{found[1]}:5432/DATABASE"'
        return (
            f"For a database of the lab's at that name, add this under [stand_ins] in lab.toml, "
            f"with the login, port and database that the code uses: {line}"
        )
    return ""


def is_declared_host(project: Project, host: str) -> bool:
    addresses = (getattr(one, "address", None) for one in project.config.declared_stand_ins.values())
    return any(address and address.host == host for address in addresses)


def for_connection(project: Project, conn_id: str) -> str:
    # It brings PyYAML, which a run that succeeds can do without.
    from airflow_lab.project import survey

    real = f"AIRFLOW_CONN_{conn_id.upper()}=<its URI> in .env"
    if project.is_sandbox:
        real += f", and {json.dumps(conn_id)} in `carry` in lab.toml"
    if conn_id in project.config.stand_ins:
        return f"{conn_id} has a stand-in, which LAB_REAL in .env can switch off. Take it out there, or put {real}."
    if kind := survey.stand_in_kind(conn_id, [project.dags, project.plugins, *project.folders]):
        return f'For a stand-in, add this under [stand_ins] in lab.toml: {toml_key(conn_id)} = "{kind}"'
    return (
        f"To define it, put {real}. If it is a Postgres, S3 or mail server, add "
        f'{toml_key(conn_id)} = "postgres" (or "s3", or "mail") under [stand_ins] in lab.toml instead.'
    )


def for_queues(project: Project, missing: Iterable[str]) -> str:
    """The whole line, with the queues that lab.toml has already."""
    replacing = ", in place of the line that is there" if project.config.queues else ""
    return f"Add queues = {json.dumps([*project.config.queues, *missing])} at the top of lab.toml{replacing}."
