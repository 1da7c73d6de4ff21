"""Finds the connection ids that code uses or that the project defines, and what kind of system each one means."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from airflow_lab.project import objects
from airflow_lab.project.objects import Connection
from airflow_lab.project.survey import code as reading
from airflow_lab.project.survey import files
from airflow_lab.project.survey.code import Call, Code
from airflow_lab.project.survey.variables import UNKNOWN

STAND_IN_KINDS = ("postgres", "s3", "mail")
DEFAULT_IDS = {"postgres": "postgres_default", "s3": "aws_default", "mail": "smtp_default"}
# A hook, operator, keyword, connection type or id that has one of these words is of that kind. First match wins.
WORDS = {
    "other": r"snowflake|mysql|maria|ms_?sql|sql_?server|oracle|sqlite|duck|big_?query|redshift|databricks|trino"
    r"|clickhouse|mongo|spark|kafka|slack|telegram|discord|gcp|gcs|google|azure|wasb|ftp|ssh|odbc|jdbc|redis|athena",
    "http": r"http|\bapi\b",
    "postgres": r"postgres|\bpg|postgis|timescale",
    "s3": r"\bs3|\baws|minio|object storage",
    "mail": r"smtp|mail\b",
    # Some database: Postgres, unless anything says otherwise.
    "sql": r"sql|\bdb\b|\bdwh?\b|warehouse|database|generic transfer",
}
ID_KEYWORD = re.compile(r"(\w*?)_?conn(?:ection)?_id")
ID = re.compile(r"[\w.-]+")


def kind_by_words(name: str) -> str | None:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[_.-]", " ", name).lower()
    return next((kind for kind, words in WORDS.items() if re.search(words, f"{spaced} {name.lower()}")), None)


def uses_in(call: Call) -> Iterator[tuple[str, str | None]]:
    """Each id, with the kind that this call shows it to be."""
    name = call.name.removesuffix(".partial").rpartition(".")[2]
    kind = "sql" if call.name.endswith("task.sql") else kind_by_words(name)
    if name == "ObjectStoragePath" and call.arguments and re.match(r"(?!s3)\w+://", call.arguments[0]):
        kind = "other"
    given = [
        (value, kind_by_words(match[1]) or kind)
        for keyword, value in call.keywords.items()
        if (match := ID_KEYWORD.fullmatch(keyword))
    ]
    if call.arguments and (name.endswith("Hook") or call.name.endswith((".get_connection", "Connection.get"))):
        given.append((call.arguments[0], kind))
    yield from given
    is_airflows = call.name.startswith("airflow.providers.") and re.search("Hook|Operator|Sensor|Notifier|send_", name)
    if is_airflows:
        # A transfer, such as SqlToS3Operator, has a connection for each side.
        for side in {kind_by_words(part) for part in re.split(r"To(?=[A-Z])", name)} - {kind for _, kind in given}:
            if side in DEFAULT_IDS:
                yield DEFAULT_IDS[side], side
    if call.keywords.get("email_on_failure") == "True" and "email" in call.keywords:
        yield DEFAULT_IDS["mail"], "mail"


def used(code: Code) -> dict[str, str | None]:
    """From each id to a key of WORDS, or to None where nothing tells."""
    seen: dict[str, set[str | None]] = {}
    for call in code.calls:
        for conn_id, kind in uses_in(call):
            seen.setdefault(conn_id, set()).add(kind)
    for _, text in code.strings:
        for conn_id in re.findall(r"\bs3://([\w-]+)@", text):
            seen.setdefault(conn_id, set()).add("s3")
        for conn_id in re.findall(r"\{\{\s*conn\.(\w+)\.", text):
            seen.setdefault(conn_id, set())
    kinds: dict[str, str | None] = {}
    for conn_id, by_use in seen.items():
        by_id = kind_by_words(conn_id)
        kind = next((kind for kind in WORDS if kind in by_use), by_id)
        if kind == "sql":
            kind = "other" if by_id == "other" else "postgres"
        if ID.fullmatch(conn_id):
            kinds[conn_id] = kind
    return kinds


def in_variables(environment: Mapping[str, str]) -> Iterator[Connection]:
    for name, value in environment.items():
        if name.startswith("AIRFLOW_CONN_"):
            with contextlib.suppress(ValueError):
                yield objects.connection(name.removeprefix("AIRFLOW_CONN_").lower(), value)


def in_script(script: str) -> Iterator[Connection]:
    """Those that `airflow connections add` creates."""
    joined = re.sub(r"\\\s*\n|\n(?=\s*--)", " ", script)
    for command in re.findall(r"connections add\s+(.*?)(?=airflow connections|&&|\|\||;\s|\n|$)", joined):
        parts = files.words(re.sub(r"(--conn-\w+)=", r"\1 ", re.sub(r"\$\{[^}]*\}|\$\w+", UNKNOWN, command)))
        given = {key[7:]: value for key, value in pairwise(parts) if key.startswith("--conn-")}
        names = [part for part in parts if not part.startswith("-") and part not in given.values()]
        fields = {"conn_type" if key == "type" else key: value for key, value in given.items()}
        with contextlib.suppress(ValueError, IndexError):
            yield objects.connection(names[0], given.get("json") or fields)


def stand_in_kind(conn_id: str, folders: Iterable[Path]) -> str | None:
    """One of STAND_IN_KINDS, by how the code in these folders uses the id, or else by the id itself."""
    kind = used(reading.read(folders, {})).get(conn_id) or kind_by_words(conn_id)
    if kind == "sql":
        return "postgres"
    return kind if kind in STAND_IN_KINDS else None
