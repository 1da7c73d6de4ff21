"""The lab's Postgres, from the host."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import psycopg2
from psycopg2.sql import Composable

from airflow_lab.errors import LabError
from airflow_lab.hints import command

Cursor = psycopg2.extensions.cursor
Parameters = Sequence[Any] | Mapping[str, Any] | None
Row = dict[str, Any]


class DatabaseDown(LabError):
    """Postgres cannot be reached, or went away."""


@dataclass(frozen=True)
class Database:
    port: int
    name: str
    user: str
    password: str = field(repr=False)

    @contextmanager
    def session(self) -> Iterator[Cursor]:
        """A cursor whose statements commit one by one."""
        try:
            connection = psycopg2.connect(
                host="127.0.0.1",
                port=self.port,
                dbname=self.name,
                user=self.user,
                password=self.password,
                connect_timeout=5,
                sslmode="disable",
                gssencmode="disable",
                application_name="airflow-lab",
                options="-c TimeZone=UTC",
            )
        except psycopg2.OperationalError as error:
            cause = "refused the password in .env" if "password" in str(error) else "is not answering"
            raise DatabaseDown(f"The lab's postgres {cause}. Run {command('up')}.") from None
        connection.autocommit = True
        with closing(connection):
            try:
                yield connection.cursor()
            except psycopg2.Error as error:
                if connection.closed:
                    raise DatabaseDown(f"The lab's postgres went down. {command('up')} brings it back.") from None
                raise LabError(str(error).strip()) from None

    def rows(self, query: str | Composable, parameters: Parameters = None) -> list[Row]:
        with self.session() as cursor:
            return fetch(cursor, query, parameters)


def quoted(name: str) -> str:
    """An identifier for DuckDB or SQLite, whose drivers have no quoting of their own."""
    return '"' + name.replace('"', '""') + '"'


def fetch(cursor: Cursor, query: str | Composable, parameters: Parameters = None) -> list[Row]:
    cursor.execute(query, parameters)
    if cursor.description is None:
        return []
    names = [column.name for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]
