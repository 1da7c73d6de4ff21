"""Where things are, as a container sees them."""

from pathlib import Path

PLUGINS = Path("/opt/airflow/plugins")
DAGS = Path("/opt/airflow/dags")
DATA = Path("/opt/airflow/data")
SHARED = Path("/opt/airflow/shared")
