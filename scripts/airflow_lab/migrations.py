"""Applies the numbered files in plugins/*/migrations/ to the warehouse, each once and whole."""

from airflow_lab.errors import LabError
from airflow_lab.site import Site

LEDGER = """
    SELECT pg_advisory_lock(hashtext('lab migrations'));
    CREATE SCHEMA IF NOT EXISTS lab;
    CREATE TABLE IF NOT EXISTS lab.migrations (name text PRIMARY KEY);
    SELECT name FROM lab.migrations
"""


def apply(site: Site) -> None:
    with site.warehouse.session() as cursor:
        cursor.execute(LEDGER)
        applied = {name for (name,) in cursor}
        for path in sorted(site.home.plugins.glob("*/migrations/*.sql")):
            name = f"{path.parent.parent.name}/{path.stem}"
            if name in applied:
                continue
            cursor.execute("BEGIN")
            try:
                cursor.execute(path.read_text(encoding="utf-8-sig"))
            except (cursor.connection.DatabaseError, UnicodeDecodeError) as error:
                raise LabError(f"The migration {path} failed and changed nothing: {error}") from None
            cursor.execute("INSERT INTO lab.migrations VALUES (%s); COMMIT", [name])
