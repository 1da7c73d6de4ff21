"""A deferrable sensor: while it waits, it holds no worker slot."""

import time
from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowSkipException

from inbox.folder import Found, scan
from pipelines.resources import data_dir
from pipelines.triggers import InboxTrigger


class InboxSensor(BaseOperator):
    """Returns the files that are ready in a folder under data/, oldest first. Skips if none come in time."""

    template_fields = ("folder", "pattern", "wait_seconds")

    def __init__(
        self,
        *,
        folder: str,
        pattern: str,
        wait_seconds: float | str,
        quiet_seconds: float = 10,
        limit: int = 50,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.folder = folder
        self.pattern = pattern
        self.wait_seconds = wait_seconds
        self.quiet_seconds = quiet_seconds
        self.limit = limit

    def execute(self, context: Any) -> list[Found]:
        folder = data_dir() / self.folder
        folder.mkdir(parents=True, exist_ok=True)
        files = scan(folder, self.pattern, self.quiet_seconds)[: self.limit]
        if not files and (wait := float(self.wait_seconds)):
            trigger = InboxTrigger(str(folder), self.pattern, self.quiet_seconds, self.limit, time.time() + wait)
            self.defer(trigger=trigger, method_name="execute_complete")
        return self.execute_complete(context, files)

    def execute_complete(self, context: Any, event: list[Found]) -> list[Found]:
        if not event:
            raise AirflowSkipException(f"No {self.pattern} file was ready in data/{self.folder} in time.")
        return event
