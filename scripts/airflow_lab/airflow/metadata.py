"""Airflow's own tables. All the host's SQL on them is in metadata.sql, the one place to check on an upgrade."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from airflow_lab.cluster.database import Cursor, Database, Parameters, Row, fetch

_, *_PARTS = re.split(r"(?m)^-- name: (\w+)\n", Path(__file__).with_suffix(".sql").read_text())
QUERIES: dict[str, str] = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


@dataclass(frozen=True)
class Metadata:
    database: Callable[[], Database]
    cursor: Cursor | None = None

    def query(self, name: str, /, **values: Any) -> list[Row]:
        """Runs the statement of that name in metadata.sql, committed."""
        return self.rows(QUERIES[name], values)

    def rows(self, statement: str, parameters: Parameters = None) -> list[Row]:
        """Runs SQL that a user or a test has written."""
        return fetch(self.cursor, statement, parameters) if self.cursor else self.database().rows(statement, parameters)

    @contextmanager
    def connected(self) -> Iterator[Self]:
        """The same, on one connection, for a loop that asks many times."""
        with self.database().session() as cursor:
            yield replace(self, cursor=cursor)
