"""Where things are, as a container sees them, and whether that container is in a sandbox."""

import os
from pathlib import Path

PLUGINS = Path("/opt/airflow/plugins")
DAGS = Path("/opt/airflow/dags")
DATA = Path("/opt/airflow/data")
SHARED = Path("/opt/lab/shared")
IN_SANDBOX = bool(os.environ.get("LAB_SEALED"))


def days_ahead(shared: Path) -> int:
    """How far a drill has asked for tasks' clocks to be moved."""
    try:
        return int((shared / "clock").read_text())
    except FileNotFoundError:
        return 0
