"""Reads what a Postgres service runs when it first starts: more databases, and SQL that can become migrations."""

import glob
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from airflow_lab.project.survey import addresses, files, variables
from airflow_lab.project.survey.addresses import Address
from airflow_lab.project.survey.compose import Service

FOLDER = "/docker-entrypoint-initdb.d"
NEW_DATABASE = re.compile(r"""(?i)CREATE DATABASE\s+"?(\w+)"?(?:[^;']*?OWNER\s*=?\s*"?(\w+))?""")
NEW_LOGIN = re.compile(r"""(?i)CREATE (?:USER|ROLE)\s+"?(\w+)"?[^;]*?PASSWORD\s+'([^']*)'""")
# A migration is one transaction in one database, and is not run by psql or by a superuser.
NOT_A_MIGRATION = re.compile(
    r"(?im)^\s*\\[a-z.]|\b(CREATE|ALTER|DROP) (DATABASE|USER|ROLE|SYSTEM)\b|\bCOPY\b[^;]*\bFROM\s+'"
)


@dataclass
class Server:
    # The one that the image creates comes first, and `migrations` are for that one.
    databases: list[Address]
    migrations: list[str] = field(default_factory=list)


def scripts(service: Service) -> list[Path]:
    """In the order in which Postgres's image runs them."""
    found: dict[str, Path] = {}
    for mount in service.mounts:
        if mount.path and mount.target.startswith(FOLDER):
            is_folder = os.path.isdir(mount.path)
            found |= {p.name: p for p in mount.path.glob("*")} if is_folder else {Path(mount.target).name: mount.path}
    return [
        path for name, path in sorted(found.items()) if name.endswith((".sql", ".sh", ".gz")) and os.path.isfile(path)
    ]


def patterns(root: Path, paths: list[Path]) -> list[str]:
    """One pattern for a whole folder, so that files added later count too."""
    if len(paths) > 1 and paths == sorted(paths[0].parent.glob("*.sql")):
        return [f"{glob.escape(str(files.name_in(root, paths[0].parent)))}/*.sql"]
    return [glob.escape(str(files.name_in(root, path))) for path in paths]


def read(root: Path, service: Service, notes: list[str]) -> Server:
    main = addresses.of_service(service)
    usable, texts = [], []
    for path in scripts(service):
        if not (name := files.name_in(root, path)):
            notes.append(f"{path.name}, which {service.name} starts with, is outside the project and is not run.")
            continue
        written = re.sub(r"(?m)^\s*--.*", "", files.read(path))
        texts.append(variables.fill_in(written, service.variables) if path.suffix == ".sh" else written)
        if path.suffix == ".sql" and not NOT_A_MIGRATION.search(written):
            usable.append(path)
        elif path.suffix == ".gz" or re.search(r"(?i)CREATE (TABLE|SCHEMA)|INSERT INTO|\.sql\b|pg_restore", written):
            notes.append(
                f"{name} is not run: it needs psql, a shell or a superuser. "
                "Put the SQL for its tables in a file of its own, and name that in `migrations`."
            )
    whole = "\n".join(texts)
    logins = dict(NEW_LOGIN.findall(whole))
    owners = dict(NEW_DATABASE.findall(whole))
    owners |= dict.fromkeys(re.findall(r"\w+", service.variables.get("POSTGRES_MULTIPLE_DATABASES", "")), "")
    further = [
        replace(main, database=database, user=owner, password=logins[owner])
        if owner in logins
        else replace(main, database=database)
        for database, owner in owners.items()
        if database != main.database
    ]
    return Server([main, *further], patterns(root, usable))
