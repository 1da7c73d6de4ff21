"""What a sandbox gets of the user's .env: Airflow's harmless settings, and whatever `carry` in lab.toml names."""

import re

from airflow_lab.project import settings
from airflow_lab.project.folder import Project

HARMLESS = re.compile(r"AIRFLOW__.*|AIRFLOW_VAR_.*|LAB_RETRY_DELAY|LAB_WORKER_MEMORY|TZ")
POINTING_OUTSIDE = re.compile(
    r"AIRFLOW__(DATABASE|SECRETS|SMTP|EMAIL|METRICS|TRACES|SENTRY|OPENLINEAGE|COMMON_IO|LINEAGE)__.*"
    r"|AIRFLOW__.*(REMOTE|_URL|_CONN|BACKEND|BUNDLE_CONFIG).*"
)
# A sandbox has its own values for these.
OWN = {*settings.USUAL_PORTS, *settings.PASSWORDS, "LAB_WORKERS", "LAB_REAL"}


def carried_settings(project: Project) -> tuple[dict[str, str], list[str]]:
    """The settings to take along, and the names of those left behind."""
    asked, shared = settings.carried_names(project), project.config.environment
    given = {
        name: value
        for name, value in settings.written(project).items()
        if name not in OWN and shared.get(name) != value
    }
    kept = {
        name: value
        for name, value in given.items()
        if name in asked or (HARMLESS.fullmatch(name) and not POINTING_OUTSIDE.fullmatch(name) and name not in shared)
    }
    return kept, sorted(given.keys() - kept.keys())
