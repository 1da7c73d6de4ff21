"""What a factory-built pipeline is. Specs hold settings and derive names; they do no I/O."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from inbox import dates
from inbox.columns import Column
from inbox.readers import Reader, read_csv, read_parquet

NAME = r"[a-z][a-z0-9_]{0,50}"


class BadSpec(ValueError):
    def __init__(self, kind: type, name: object, field_name: str, problem: str) -> None:
        super().__init__(f"{kind.__name__} {name!r}: {field_name} {problem}")


@dataclass(frozen=True, kw_only=True)
class Spec:
    name: str
    environment: Literal["dev", "prod"]
    description: str = ""
    schedule: Any = None
    start_date: datetime = datetime(2024, 1, 1, tzinfo=UTC)
    owner: str = "data-engineering"
    retries: int = 2
    retry_delay: timedelta = timedelta(minutes=5)
    execution_timeout: timedelta = timedelta(minutes=30)
    max_active_tasks: int = 4
    pool: str = "warehouse"
    """For the tasks that write to the warehouse."""
    tags: tuple[str, ...] = ()
    post_updates_sql_file: str | None = None
    """Relative to dags/. It runs after each load, and must be safe to run twice."""

    def __new__(cls, **given: Any) -> Self:
        # Python's own error for a missing or misspelt field would not say which spec has it.
        if given:
            for unknown in given.keys() - {one.name for one in fields(cls)}:
                raise BadSpec(cls, given.get("name"), unknown, "is not one of its fields")
            for one in fields(cls):
                if one.default is MISSING and one.default_factory is MISSING and one.name not in given:
                    raise BadSpec(cls, given.get("name"), one.name, "is required")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self.require("name", re.fullmatch(NAME, str(self.name)), "lower-case letters, digits and underscores")
        self.require("environment", self.environment in ("dev", "prod"), "dev or prod")
        self.require("retries", isinstance(self.retries, int) and self.retries >= 0, "zero or more")
        self.require(
            "max_active_tasks", isinstance(self.max_active_tasks, int) and self.max_active_tasks > 0, "positive"
        )
        self.require("tags", isinstance(self.tags, tuple | list), "a tuple of words")
        for one in fields(self):
            if one.type in (timedelta, datetime, bool, str):
                assert isinstance(one.type, type)
                self.require(one.name, isinstance(getattr(self, one.name), one.type), f"a {one.type.__name__}")

    def require(self, field_name: str, condition: object, meaning: str) -> None:
        if not condition:
            raise self.bad(field_name, f"must be {meaning}, not {getattr(self, field_name)!r}")

    def bad(self, field_name: str, problem: str) -> BadSpec:
        return BadSpec(type(self), self.name, field_name, problem)

    def in_environment(self, name: str) -> str:
        """The lab is dev, where names are bare."""
        return name if self.environment == "dev" else f"{self.environment}_{name}"

    @property
    def dag_id(self) -> str:
        return self.in_environment(self.name)


@dataclass(frozen=True, kw_only=True)
class FileToTable(Spec):
    columns: Mapping[str, str]
    """Name to Postgres type, which may end in `not null`."""
    mode: Literal["append", "replace"] = "append"
    pattern: str = "*.csv"
    create_table: bool = True
    reader: Reader = read_csv
    date_format: str | None = None
    """How dates are spelled, such as `%d/%m/%Y`, for files whose own values do not show it."""
    encoding: str = "utf-8"
    """Of the files, by Python's name for it, such as `cp1252` or `utf-16`."""
    schedule: Any = "*/2 * * * *"
    wait: timedelta = timedelta(seconds=30)
    """How long a run waits for a file before it skips."""
    quiet: timedelta = timedelta(seconds=10)
    """How long a file must go unwritten before it is taken."""
    files_per_run: int = 50
    max_file_bytes: int = 2 * 1024**3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("columns", isinstance(self.columns, Mapping) and self.columns, "a dict of names to types")
        self.require("mode", self.mode in ("append", "replace"), "append or replace")
        self.require("pattern", self.pattern and "/" not in self.pattern, "a file name pattern such as *.csv")
        self.require("reader", callable(self.reader), "a function")
        self.require(
            "date_format",
            self.date_format is None or (isinstance(self.date_format, str) and dates.is_format(self.date_format)),
            "a day, month and year in strptime's codes, such as %d/%m/%Y or %m/%d/%y %I:%M %p",
        )
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            self.require("encoding", False, "a text encoding such as cp1252 or utf-16")
        self.require("encoding", self.reader is not read_parquet or self.encoding == "utf-8", "left out for Parquet")
        for name in ("files_per_run", "max_file_bytes"):
            self.require(name, isinstance(getattr(self, name), int) and getattr(self, name) > 0, "positive")
        try:
            for name, declaration in self.columns.items():
                Column.declare(str(name), str(declaration))
        except ValueError as error:
            raise self.bad("columns", f"is wrong: {error}") from None

    @property
    def schema(self) -> str:
        return "public" if self.environment == "dev" else self.environment

    def setting(self, name: str, default: str) -> str:
        """A template, so that the Variable is read when the task runs, not each time the file is parsed."""
        return f"{{{{ var.value.get({f'{self.dag_id}_{name}'!r}, {default!r}) }}}}"

    @property
    def inbox(self) -> str:
        return self.setting("inbox", f"inbox/{self.dag_id}")

    @property
    def archive(self) -> str:
        return self.setting("archive", f"archive/{self.dag_id}")

    @property
    def file_pattern(self) -> str:
        return self.setting("pattern", self.pattern)

    @property
    def rejected(self) -> str:
        return f"rejected/{self.dag_id}"


@dataclass(frozen=True, kw_only=True)
class DbtModels(Spec):
    """The project is in dags/dbt/<name>."""

    waits_for: Mapping[str, str] = field(default_factory=dict)
    """DAG id to a query that is true once that DAG's rows for the date `%(day)s` are there."""
    wait: timedelta = timedelta(minutes=5)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("waits_for", isinstance(self.waits_for, Mapping), "a dict of DAG ids to queries")

    @property
    def schema(self) -> str:
        return self.in_environment("marts")
