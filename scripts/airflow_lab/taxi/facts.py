"""Where the taxi example keeps things, and what its demo runs."""

import re
from datetime import date
from pathlib import Path

from airflow_lab.errors import LabError
from airflow_lab.project.folder import Project
from airflow_lab.project.settings import Settings

DEMO_DAG = "taxi_daily"
DEMO_MONTH = date(2024, 1, 1)
OWN_SOURCE = "http://source:8000"


def is_in(project: Project) -> bool:
    return is_in_folder(project.plugins)


def is_in_folder(plugins: Path) -> bool:
    """Many projects have a folder called taxi, so this looks for a file of the example's."""
    return (plugins / "taxi" / "migrations" / "001_taxi_tables.sql").is_file()


def published_folder(project: Project) -> Path:
    """What the `source` service serves. compose/taxi.yaml mounts it."""
    return project.state / "source"


def source_url(settings: Settings) -> str:
    url = settings.values.get("TAXI_SOURCE_URL") or OWN_SOURCE
    if not re.fullmatch(r"https?://\S+", url):
        raise LabError(f"TAXI_SOURCE_URL must be an address that starts with http:// or https://, not {url!r}.")
    return url
