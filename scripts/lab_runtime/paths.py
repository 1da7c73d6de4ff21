"""Where things are, as a container sees them, and whether that container is in a sandbox."""

import os
from pathlib import Path

PLUGINS = Path("/opt/airflow/plugins")
DAGS = Path("/opt/airflow/dags")
DATA = Path("/opt/airflow/data")
SHARED = Path("/opt/airflow/shared")
IN_SANDBOX = bool(os.environ.get("LAB_SEALED"))
