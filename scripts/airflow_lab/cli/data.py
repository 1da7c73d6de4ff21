"""seed, check and sql."""

import csv
import json
import math
import sys
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer
from typer import Option

from airflow_lab.cli import inside, options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json, show_rows, show_table
from airflow_lab.errors import LabError
from airflow_lab.hints import option


class SqlFormat(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"


def seed(
    fleet: Annotated[str | None, Option(help="One fleet. By default, all.")] = None,
    month: options.Month = None,
    first: options.First = None,
    last: options.Last = None,
    rows: Annotated[int | None, Option(help="Rows in each month. By default, the real size.")] = None,
    file: Annotated[str | None, Option(help="A real file: Parquet, CSV or CSV.gz.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a real file, or publish a file that is wrong.")] = False,
) -> None:
    """Publish the example's input: synthetic months, or a real file."""
    from airflow_lab.taxi import example

    start, end = options.one_range(month, first, last) or (None, None)
    with open_lab() as lab:
        example.seed(lab.cluster, fleet, start, end, rows, file, force=force)


def check(
    name: Annotated[str | None, Option(help="One check. By default, all.")] = None,
    format: options.Formatted = Format.text,
) -> None:
    """Assert database state, and show the rows that break an assertion."""
    from airflow_lab.warehouse.checks import Verdict

    with open_lab() as lab:
        results = lab.check(name or None)
    if format is Format.json:
        show_json({"verdict": results.verdict, **asdict(results)})
    else:
        for result in results.checks:
            word = {Verdict.PASS: "ok", Verdict.FAIL: "FAILED", Verdict.ERROR: "ERROR", Verdict.NOTHING: "-"}
            details = {
                Verdict.FAIL: f"{result.broken} row(s) break it",
                Verdict.ERROR: result.error,
                Verdict.NOTHING: result.verdict,
            }
            show(f"{word[result.verdict]:7}{result.name:28}{details.get(result.verdict, '')}".rstrip())
            show_rows(result.rows, " " * 9)
        endings = {
            Verdict.PASS: "All checks passed.",
            Verdict.FAIL: "Some checks failed.",
            Verdict.ERROR: "Some checks could not run.",
            Verdict.NOTHING: "There is nothing to check: no check covers any data.",
        }
        show(endings[results.verdict])
    if not results:
        raise typer.Exit(1 if results.verdict is Verdict.FAIL else 2)


def printable(value: object, format: SqlFormat) -> object:
    """For the types that Python would print in its own way."""
    if isinstance(value, memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, dict | list) and format is not SqlFormat.json:
        return json.dumps(value, default=str, ensure_ascii=False)
    return value


def sql(
    q: Annotated[str | None, Option("--q", help="One statement. Without it, psql opens.")] = None,
    db: Annotated[str, Option(help="warehouse, airflow, or a stand-in's id or database.")] = "warehouse",
    format: SqlFormat = SqlFormat.text,
) -> None:
    """Run one statement, committed, or open psql."""
    if q is not None and not q.strip():
        raise LabError(f"{option('q')} is empty. Give a statement, or leave it out to open psql.")
    with open_lab() as lab:
        cluster = lab.cluster
        database = cluster.airflow_database if db == "airflow" else cluster.database(db)
        service = "postgres" if database.port == cluster.settings.warehouse_port else "databases"
        if q is None:
            inside.enter(
                service, "psql", "--set=ON_ERROR_STOP=1", "--username", database.user, "--dbname", database.name
            )
        cluster.require_up(service)
        with database.session() as cursor:
            cursor.execute(q)
            if cursor.description is None:
                print(cursor.statusmessage, file=sys.stdout if format is SqlFormat.text else sys.stderr)
                return
            header, rows = [column.name for column in cursor.description], cursor.fetchall()
    rows = [tuple(printable(value, format) for value in row) for row in rows]
    if format is SqlFormat.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows([header, *rows])
    elif format is SqlFormat.json:
        keys = [name if name not in header[:at] else f"{name}_{at + 1}" for at, name in enumerate(header)]
        show_json([dict(zip(keys, row, strict=True)) for row in rows])
    else:
        show_table(header, rows)
