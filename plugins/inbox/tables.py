"""Copies a staged file into its table, in one transaction with the record that it was loaded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psycopg2
from psycopg2.extensions import connection, cursor
from psycopg2.sql import SQL, Composed, Identifier

from inbox.columns import Column
from inbox.readers import BadFile
from inbox.staging import Staged


class WrongTable(Exception):
    """The table is missing or does not match its declaration. No file is to blame, and no retry helps."""


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    columns: Sequence[Column]
    replace: bool
    may_create: bool

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    def sql(self, name: str) -> Composed:
        return SQL((Path(__file__).parent / "sql" / f"{name}.sql").read_text()).format(
            schema=Identifier(self.schema),
            table=Identifier(self.schema, self.name),
            names=SQL(", ").join(Identifier(column.name) for column in self.columns),
            # Column.declare admits only the types on its list.
            declarations=SQL(", ").join(Identifier(one.name) + SQL(f" {one.sql_type}") for one in self.columns),
        )

    def load(self, db: connection, staged: Staged, file_name: str) -> int | None:
        """The number of rows loaded, or None when the table has had this content already."""
        entry = {"table": self.full_name, "digest": staged.digest(), "file": file_name}
        with db, db.cursor() as tx:
            self._prepare(tx, empty=self.replace)
            tx.execute(self.sql("record"), entry)
            if not tx.rowcount:
                return None
            try:
                with staged.path.open("rb") as rows:
                    tx.copy_expert(self.sql("copy"), rows, size=1 << 20)
            except (psycopg2.DataError, psycopg2.IntegrityError) as error:
                line = re.search(r"line (\d+)", error.diag.context or "")
                place = f"{staged.place(int(line[1]))}: " if line else ""
                raise BadFile(
                    f"{place}{error.diag.message_primary}. {error.diag.message_detail or ''}".strip()
                ) from None
            except psycopg2.errors.UndefinedColumn as error:
                raise WrongTable(
                    f"{error.diag.message_primary}. Alter the table, or change the spec's columns."
                ) from None
            return tx.rowcount

    def ensure(self, db: connection) -> None:
        with db, db.cursor() as tx:
            self._prepare(tx, empty=False)

    def _prepare(self, tx: cursor, *, empty: bool) -> None:
        tx.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self.full_name])
        if self._create_if_missing(tx) or empty:
            # What was loaded into a table that is gone, or is being replaced, may be loaded again.
            tx.execute(self.sql("empty"), {"table": self.full_name})

    def _create_if_missing(self, tx: cursor) -> bool:
        tx.execute("SELECT FROM pg_tables WHERE schemaname = %s AND tablename = %s", [self.schema, self.name])
        if tx.rowcount:
            return False
        if not self.may_create:
            raise WrongTable(f"The table {self.full_name} does not exist. Create it, or set create_table=True.")
        tx.execute(self.sql("create"))
        return True
