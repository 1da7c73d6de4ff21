"""Applies the project's numbered .sql files to its databases, each once and whole."""

from pathlib import Path

from airflow_lab.cluster.database import Database
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.files import read_text
from airflow_lab.project.folder import Project

IN_PLUGINS = "*/migrations/*.sql"
LEDGER = """
    SELECT pg_advisory_lock(hashtext('lab migrations'));
    CREATE SCHEMA IF NOT EXISTS lab;
    CREATE TABLE IF NOT EXISTS lab.migrations (name text PRIMARY KEY);
    SELECT name FROM lab.migrations
"""


def files(project: Project) -> dict[str, list[Path]]:
    """For each database: in the order of the patterns, and by name within each."""
    found = {"warehouse": sorted(project.plugins.glob(IN_PLUGINS))}
    for database, patterns in project.config.migration_patterns.items():
        paths = [path for pattern in patterns for path in sorted(project.root.glob(pattern))]
        found[database] = [path for path in dict.fromkeys(paths) if path.is_file()]
    return found


def ledger_name(project: Project, path: Path) -> str:
    """How a database remembers a file. These names are stored, so their form must never change."""
    if path.match(IN_PLUGINS) and path.parents[2] == project.plugins:
        return f"{path.parents[1].name}/{path.stem}"
    return project.name_of(path)


def apply(cluster: Cluster) -> None:
    for database, paths in files(cluster.project).items():
        apply_to(cluster.database(database), cluster.project, paths)


def apply_to(database: Database, project: Project, paths: list[Path]) -> None:
    with database.session() as cursor:
        cursor.execute(LEDGER)
        applied = {name for (name,) in cursor}
        for path in paths:
            if (name := ledger_name(project, path)) in applied:
                continue
            cursor.execute("BEGIN")
            try:
                cursor.execute(read_text(path))
            except cursor.connection.DatabaseError as error:
                raise LabError(f"The migration {project.name_of(path)} failed and changed nothing: {error}") from None
            cursor.execute("INSERT INTO lab.migrations VALUES (%s); COMMIT", [name])
