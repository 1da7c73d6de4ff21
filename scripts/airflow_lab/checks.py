"""Named assertions: .sql files in plugins/**/checks/ that return the rows which break them."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from psycopg2 import Error as PostgresError
from psycopg2.extras import Json, execute_values

from airflow_lab.database import Cursor, Row, fetch
from airflow_lab.errors import LabError, unknown
from airflow_lab.home import Home
from airflow_lab.site import Site

RUNS = "SELECT dag_id, run_id, logical_date, state, conf FROM dag_run"
SHOWN_ROWS = 50


@dataclass(frozen=True)
class Check:
    name: str
    query: str
    database: str
    covers: str | None
    """A query that counts what the check looks at. Zero means there is nothing to check."""


@dataclass(frozen=True)
class Result:
    name: str
    database: str
    verdict: str
    """pass, fail, error or nothing to check"""
    covered: int | None = None
    broken: int = 0
    rows: list[Row] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Results:
    """True when something was checked and nothing failed."""

    checks: list[Result]

    @property
    def verdict(self) -> str:
        for worst in ("fail", "error"):
            if any(check.verdict == worst for check in self.checks):
                return worst
        # That DAG files import says nothing about data, unless it is all that was asked.
        decisive = [check for check in self.checks if check.database == "warehouse"] or self.checks
        return "pass" if any(check.verdict == "pass" for check in decisive) else "nothing to check"

    def __bool__(self) -> bool:
        return self.verdict == "pass"


def read(path: Path) -> Check:
    try:
        query = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    header = {key.lower(): value for key, value in re.findall(r"(?im)^--\s*(database|covers):\s*(.+?)\s*$", query)}
    database = header.get("database", "warehouse").lower()
    if database not in ("warehouse", "airflow"):
        raise LabError(f"{path}: the database must be warehouse or airflow, not {database!r}.")
    return Check(path.stem, query, database, header.get("covers"))


def find(home: Home, name: str | None) -> list[Check]:
    paths = sorted(home.plugins.glob("**/checks/*.sql"))
    if name and name not in {path.stem for path in paths}:
        raise unknown("check", name, (path.stem for path in paths))
    return [read(path) for path in paths if name in (None, path.stem)]


def lend_tables(site: Site, cursor: Cursor, text: str, runs: list[Row]) -> None:
    """Temporary tables that let one query compare the warehouse with something outside it."""
    cursor.execute(
        "CREATE TEMP TABLE lab_runs (dag_id text, run_id text, logical_date timestamptz, state text, conf jsonb)"
    )
    execute_values(
        cursor, "INSERT INTO lab_runs VALUES %s", [[*(run | {"conf": Json(run["conf"])}).values()] for run in runs]
    )
    if "lab_recount" in text:
        from airflow_lab import recount

        recount.lend(site, cursor)


def evaluate(cursor: Cursor, check: Check) -> Result:
    cursor.execute("SAVEPOINT before_check; SET TRANSACTION READ ONLY")
    try:
        # As a subquery, a file of two statements is an error; otherwise only the last would count.
        query = re.sub(r";(\s|--.*)*\Z", "", check.query)
        rows = fetch(cursor, f"SELECT * FROM (\n{query}\n) AS one_query")
        if rows:
            return Result(check.name, check.database, "fail", broken=len(rows), rows=rows[:SHOWN_ROWS])
        covered = None
        if check.covers:
            covered = next((value for row in fetch(cursor, check.covers) for value in row.values()), 0) or 0
        return Result(check.name, check.database, "nothing to check" if covered == 0 else "pass", covered)
    except PostgresError as error:
        return Result(check.name, check.database, "error", error=str(error).strip())
    finally:
        cursor.execute("ROLLBACK TO before_check")


def run(site: Site, name: str | None) -> Results:
    checks = find(site.home, name)
    results = []
    for database in (site.metadata, site.warehouse):
        own = [check for check in checks if check.database == database.name]
        text = " ".join(check.query for check in own)
        # Runs are read before the snapshot is taken, so a run that ends meanwhile cannot seem to lack data.
        runs = site.metadata.rows(RUNS) if "lab_runs" in text else []
        with database.session() as cursor:
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL statement_timeout = '10min'")
            lend_tables(site, cursor, text, runs)
            results += [evaluate(cursor, check) for check in own]
    return Results(results)
