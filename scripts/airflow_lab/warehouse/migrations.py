"""Applies the project's numbered .sql files to the warehouse, each once and whole."""

from pathlib import Path

from airflow_lab.cluster.database import Database
from airflow_lab.errors import LabError
from airflow_lab.files import read_text
from airflow_lab.project.config import listed
from airflow_lab.project.folder import Project

IN_PLUGINS = "*/migrations/*.sql"
LEDGER = """
    SELECT pg_advisory_lock(hashtext('lab migrations'));
    CREATE SCHEMA IF NOT EXISTS lab;
    CREATE TABLE IF NOT EXISTS lab.migrations (name text PRIMARY KEY);
    SELECT name FROM lab.migrations
"""


def files(project: Project) -> list[Path]:
    """In the order of the patterns, and by name within each."""
    if not project.config.migrations:
        return sorted(project.plugins.glob(IN_PLUGINS))
    found = [path for pattern in listed(project.config.migrations) for path in sorted(project.root.glob(pattern))]
    return [path for path in dict.fromkeys(found) if path.is_file()]


def ledger_name(project: Project, path: Path) -> str:
    """How the warehouse remembers a file. These names are stored, so their form must never change."""
    if path.match(IN_PLUGINS) and path.parents[2] == project.plugins:
        return f"{path.parents[1].name}/{path.stem}"
    return project.name_of(path)


def apply(project: Project, database: Database) -> None:
    with database.session() as cursor:
        cursor.execute(LEDGER)
        applied = {name for (name,) in cursor}
        for path in files(project):
            if (name := ledger_name(project, path)) in applied:
                continue
            cursor.execute("BEGIN")
            try:
                cursor.execute(read_text(path))
            except cursor.connection.DatabaseError as error:
                raise LabError(f"The migration {project.name_of(path)} failed and changed nothing: {error}") from None
            cursor.execute("INSERT INTO lab.migrations VALUES (%s); COMMIT", [name])
