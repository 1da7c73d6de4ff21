"""The stores that a sandbox has."""

from airflow_lab.cluster.services import Cluster
from airflow_lab.lab import Lab
from airflow_lab.project.stand_ins import LAB_ROLE
from airflow_lab.sandbox.sandbox import Sandbox
from airflow_lab.stores.calls import Calls
from airflow_lab.stores.folders import Folders
from airflow_lab.stores.mail import Mail
from airflow_lab.stores.objects import Objects
from airflow_lab.stores.postgres import Postgres
from airflow_lab.stores.store import Store
from airflow_lab.stores.task_writes import TaskWrites
from airflow_lab.stores.variables import Variables


def stores_of(lab: Lab, sandbox: Sandbox) -> list[Store]:
    journal = TaskWrites(lab.project.shared)
    journal.switch_on()
    plan = lab.cluster.stand_ins
    stores = [
        Postgres(lab.cluster, "postgres", Cluster.superuser, not_stores=("postgres", "airflow")),
        Folders(lab.cluster, journal),
        Variables(lab, journal),
        Calls(sandbox),
    ]
    if plan.databases:
        stores.append(Postgres(lab.cluster, "databases", Cluster.stand_in_superuser, not_stores=(LAB_ROLE,)))
    if plan.objects:
        stores.append(Objects(sandbox, plan.objects))
    if plan.mail:
        stores.append(Mail(plan.mail))
    return stores
