"""Where things are, as a container sees them."""

import os
from pathlib import Path

PLUGINS = Path(__file__).parent.parent
DAGS = Path("/opt/airflow/dags")
DATA = Path("/opt/airflow/data")
SHARED = Path("/opt/airflow/shared")


def metadata_address() -> str:
    """As a driver takes it, without SQLAlchemy's name for that driver."""
    return os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"].replace("+psycopg", "", 1)
