"""Loads inbox files into a warehouse table."""

from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException
from psycopg2.extensions import connection

from inbox.folder import Found, is_unchanged, path_of
from inbox.readers import BadFile, Reader
from inbox.staging import stage
from inbox.tables import Table, WrongTable
from pipelines.resources import WarehouseHook, data_dir


class LoadFilesOperator(BaseOperator):
    """Loads each file in its own transaction. Returns what to archive and, with the reason, what to set aside."""

    template_fields = ("folder", "files")

    def __init__(
        self,
        *,
        folder: str,
        files: Any,
        table: Table,
        reader: Reader,
        max_file_bytes: int,
        date_format: str | None = None,
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.folder = folder
        self.files = files
        self.table = table
        self.reader = reader
        self.date_format = date_format
        self.encoding = encoding
        self.max_file_bytes = max_file_bytes

    def execute(self, context: Any) -> list[dict[str, Any]]:
        folder = data_dir() / self.folder
        results: list[dict[str, Any]] = []
        with WarehouseHook().connect() as db:
            for file in self.files:
                reason = None
                try:
                    if is_unchanged(folder, file):
                        self.load(db, folder, file)
                except BadFile as error:
                    reason = str(error)
                    self.log.warning("Setting %s aside in data/rejected/: %s", file["name"], reason)
                    if self.table.may_create:
                        # The tasks that follow may rely on it, even when no file so far was good.
                        self.table.ensure(db)
                except WrongTable as error:
                    raise AirflowFailException(str(error)) from None
                results.append({"file": file, "reason": reason})
        return results

    def load(self, db: connection, folder: Path, file: Found) -> None:
        if file["size"] > self.max_file_bytes:
            raise BadFile(f"the file has {file['size']:,} bytes, over the limit of {self.max_file_bytes:,}. Split it.")
        with stage(
            path_of(folder, file), self.reader, self.table.columns, date_format=self.date_format, encoding=self.encoding
        ) as staged:
            if not is_unchanged(folder, file):
                self.log.info("%s changed while it was read, and is left for the next run.", file["name"])
            elif (rows := self.table.load(db, staged, file["name"])) is None:
                self.log.info("The content of %s has been loaded already.", file["name"])
            else:
                self.log.info("Loaded %s rows from %s.", rows, file["name"])
