"""Where a task finds the data folder and the warehouse."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2
from airflow.sdk import BaseHook
from psycopg2.extensions import connection


def data_dir() -> Path:
    return Path(os.environ["LAB_DATA_DIR"])


class WarehouseHook(BaseHook):
    """A psycopg2 connection. PostgresHook would give psycopg 3, which the pipelines do not use."""

    def __init__(self, conn_id: str = "warehouse") -> None:
        super().__init__()
        self.conn_id = conn_id

    @contextmanager
    def connect(self) -> Iterator[connection]:
        found = self.get_connection(self.conn_id)
        with closing(
            psycopg2.connect(
                host=found.host,
                port=found.port,
                dbname=found.schema,
                user=found.login,
                password=found.password,
                connect_timeout=10,
            )
        ) as db:
            yield db
