"""Airflow reads its cluster policies from a module of this name."""

from lab_runtime.policy import task_policy

__all__ = ["task_policy"]

PREPARED_STATEMENTS = {"prepare_threshold": 1}
