"""Named assertions: .sql files in plugins/**/checks/ that return the rows which break them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from psycopg2 import Error as PostgresError
from psycopg2.extras import Json, execute_values

from airflow_lab.airflow.metadata import QUERIES, Metadata
from airflow_lab.cluster.database import Cursor, Row, fetch
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import unknown
from airflow_lab.files import read_text
from airflow_lab.project.folder import Project

SHOWN_ROWS = 50


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    NOTHING = "nothing to check"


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
    verdict: Verdict
    covered: int | None = None
    """What the check's `covers` query counted."""
    broken: int = 0
    """How many rows break the check."""
    rows: list[Row] = field(default_factory=list)
    """The first of them."""
    error: str | None = None
    """Why the query could not run."""


@dataclass(frozen=True)
class Results:
    """True when something was checked and nothing failed."""

    checks: list[Result]

    @property
    def verdict(self) -> Verdict:
        for worst in (Verdict.FAIL, Verdict.ERROR):
            if any(check.verdict == worst for check in self.checks):
                return worst
        # That DAG files import says nothing about data, unless it is all that was asked.
        decisive = [check for check in self.checks if check.database != "airflow"] or self.checks
        return Verdict.PASS if any(check.verdict is Verdict.PASS for check in decisive) else Verdict.NOTHING

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PASS


def read(path: Path) -> Check:
    query = read_text(path)
    header = {key.lower(): value for key, value in re.findall(r"(?im)^--\s*(database|covers):\s*(.+?)\s*$", query)}
    database = header.get("database", "warehouse")
    if database.lower() in ("warehouse", "airflow"):
        database = database.lower()
    return Check(path.stem, query, database, header.get("covers"))


def find(project: Project, name: str | None) -> list[Check]:
    paths = sorted(project.plugins.glob("**/checks/*.sql"))
    built_in = Check("no_import_errors", QUERIES["import_errors"], "airflow", None)
    if name and name not in (names := {built_in.name, *(path.stem for path in paths)}):
        raise unknown("check", name, names)
    own = [read(path) for path in paths if name in (None, path.stem)]
    return [built_in, *own] if name in (None, built_in.name) else own


def lend_runs(cursor: Cursor, runs: list[Row]) -> None:
    """A temporary table that lets one query compare the warehouse with the run history."""
    cursor.execute(
        "CREATE TEMP TABLE lab_runs (dag_id text, run_id text, logical_date timestamptz, state text, conf jsonb)"
    )
    execute_values(
        cursor, "INSERT INTO lab_runs VALUES %s", [[*(run | {"conf": Json(run["conf"])}).values()] for run in runs]
    )


def evaluate(cursor: Cursor, check: Check) -> Result:
    cursor.execute("SAVEPOINT before_check; SET TRANSACTION READ ONLY")
    try:
        # As a subquery, a file of two statements is an error; otherwise only the last would count.
        query = re.sub(r";(\s|--.*)*\Z", "", check.query)
        rows = fetch(cursor, f"SELECT * FROM (\n{query}\n) AS one_query")
        if rows:
            return Result(check.name, check.database, Verdict.FAIL, broken=len(rows), rows=rows[:SHOWN_ROWS])
        covered = None
        if check.covers:
            covered = next((value for row in fetch(cursor, check.covers) for value in row.values()), 0) or 0
        return Result(check.name, check.database, Verdict.NOTHING if covered == 0 else Verdict.PASS, covered)
    except PostgresError as error:
        return Result(check.name, check.database, Verdict.ERROR, error=str(error).strip())
    finally:
        cursor.execute("ROLLBACK TO before_check")


def run(cluster: Cluster, metadata: Metadata, name: str | None, lend_more: Callable[[Cursor, str], None]) -> Results:
    """`lend_more` may add temporary tables. It gets the text of the checks, to see which they name."""
    checks = find(cluster.project, name)
    results = []
    for label in dict.fromkeys(check.database for check in checks):
        database = cluster.airflow_database if label == "airflow" else cluster.database(label)
        own = [check for check in checks if check.database == label]
        text = " ".join(check.query for check in own)
        # Runs are read before the snapshot is taken, so a run that ends meanwhile cannot seem to lack data.
        runs = metadata.query("all_runs") if "lab_runs" in text else []
        with database.session() as cursor:
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL statement_timeout = '10min'")
            lend_runs(cursor, runs)
            lend_more(cursor, text)
            results += [evaluate(cursor, check) for check in own]
    return Results(results)
