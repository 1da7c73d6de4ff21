"""The cluster policy: what the lab changes in every task, so that DAG files need not."""

import os
from datetime import timedelta
from typing import Any

from airflow.policies import hookimpl

from lab_runtime import faults
from lab_runtime.paths import IN_SANDBOX


# Last, so that it sees the task as the project's own policies have left it.
@hookimpl(trylast=True)
def task_policy(task: Any) -> None:
    cap_retry_delay(task)
    faults.attach(task)
    if IN_SANDBOX:
        # Not at the top: Airflow loads this file before it can import its own SDK.
        from lab_runtime import sandboxed

        sandboxed.prepare(task)


@hookimpl(trylast=True)
def dag_policy(dag: Any) -> None:
    if IN_SANDBOX:
        from lab_runtime import sandboxed

        sandboxed.keep_schedule_off(dag)
        sandboxed.allow_past_dates(dag)


def cap_retry_delay(task: Any) -> None:
    """DAG files keep their production delays, and nobody waits six hours to see a retry."""
    if seconds := os.environ.get("LAB_RETRY_DELAY"):
        cap = timedelta(seconds=float(seconds))
        task.retry_delay = min(task.retry_delay, cap)
        for rule in getattr(getattr(task, "retry_policy", None), "rules", ()):
            rule.retry_delay = rule.retry_delay and min(rule.retry_delay, cap)
        if task.retry_exponential_backoff:
            task.max_retry_delay = min(task.max_retry_delay or cap, cap)
