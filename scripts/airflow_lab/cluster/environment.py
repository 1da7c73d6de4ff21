"""The environment of Airflow's services: the lab's own values, the user's, and the stand-ins', in that order."""

import re

from airflow_lab.cluster.stand_ins.plan import Plan
from airflow_lab.project.folder import Project
from airflow_lab.project.mounts import AIRFLOW_HOME
from airflow_lab.project.settings import Settings

# A project's .env is often meant for another Airflow too. These would break the lab, or send it to that one.
WIRING = re.compile(
    r"AIRFLOW_HOME|AIRFLOW_CONFIG|PATH|HOME|LD_PRELOAD|LAB_SEALED|LAB_DATA_DIR"
    r"|AIRFLOW__(DATABASE|CORE)__SQL_ALCHEMY_(CONN|SCHEMA).*"
    r"|AIRFLOW__CORE__(EXECUTOR|AUTH_MANAGER|SIMPLE_AUTH_MANAGER_.*|DAGS_FOLDER|PLUGINS_FOLDER|EXECUTION_API_SERVER_URL)"
    r"|AIRFLOW__CELERY__(BROKER_URL|RESULT_BACKEND|EXTRA_CELERY_CONFIG|CELERY_CONFIG_OPTIONS|SSL_).*"
    r"|AIRFLOW__(API|WEBSERVER)__(BASE_URL|HOST|PORT|WEB_SERVER_.*|SSL_.*|SECRET_KEY.*)|AIRFLOW__API_AUTH__.*"
    r"|AIRFLOW__LOGGING__(BASE_LOG_FOLDER|LOG_FILENAME_TEMPLATE|REMOTE_LOGGING|DELETE_LOCAL_LOGS)"
    r"|AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST|AIRFLOW__OPERATORS__DEFAULT_QUEUE",
)
# Airflow asks a secrets backend first, so its connections would win over the stand-ins.
SECRETS_BACKENDS = ("AIRFLOW__SECRETS__BACKEND", "AIRFLOW__WORKERS__SECRETS_BACKEND")
REAL_SECRETS = "secrets"
LAB_HOSTS = ("localhost", "127.0.0.1", "api-server")


def real_ids(project: Project, settings: Settings) -> list[str]:
    """The connection ids that the user wants real although they have a stand-in. A sandbox has none."""
    return [] if project.is_sandbox else re.findall(r"[\w.-]+", settings.values.get("LAB_REAL", ""))


def set_aside(project: Project, settings: Settings, plan: Plan) -> dict[str, str]:
    """The user's settings that do not apply, each with the reason."""
    real, given = real_ids(project, settings), settings.for_airflow
    reasons = {
        name: "the lab sets it"
        for name in given
        if WIRING.fullmatch(name) or (name.endswith("FERNET_KEY") and not given[name])
    }
    reasons |= dict.fromkeys(given.keys() & plan.environment(real).keys(), "a stand-in answers; see LAB_REAL")
    if plan.connections and REAL_SECRETS not in real:
        why = f"it would win over the stand-ins; LAB_REAL={REAL_SECRETS} allows it"
        reasons |= {name: why for name in SECRETS_BACKENDS if given.get(name)}
    return reasons


def of_airflow(project: Project, settings: Settings, plan: Plan, warehouse_url: str) -> dict[str, str]:
    unused = set_aside(project, settings, plan)
    given = {name: value for name, value in settings.for_airflow.items() if name not in unused}
    # Both lists are added to, and not replaced.
    direct = [
        *LAB_HOSTS,
        *plan.hosts,
        *(address.partition(":")[0] for address, host in project.config.hosts.items() if host.service),
    ]
    no_proxy = ",".join(filter(None, [*direct, given.get("NO_PROXY"), given.get("no_proxy")]))
    joined = {"PYTHONPATH": ":".join(filter(None, [AIRFLOW_HOME, given.get("PYTHONPATH")]))}
    joined |= {"NO_PROXY": no_proxy, "no_proxy": no_proxy}
    return {"AIRFLOW_CONN_WAREHOUSE": warehouse_url} | given | joined | plan.environment(real_ids(project, settings))
