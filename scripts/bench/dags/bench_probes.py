"""Small DAGs that both sides run."""

import os
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import dag, task


@dag()
def three_tasks() -> None:
    @task
    def step() -> None:
        print("Done.")

    step() >> step() >> step()


@dag()
def interrupted() -> None:
    @task(retries=1, retry_delay=timedelta(0))
    def work(ti: Any = None) -> None:
        if ti.try_number == 1:
            Path(os.environ["LAB_DATA_DIR"], "working").touch()
            time.sleep(3600)

    work()


three_tasks()
interrupted()
