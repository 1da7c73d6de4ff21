"""What happens between Compose starting the stand-ins and a task using them."""

from functools import partial

from airflow_lab import hints
from airflow_lab.cluster.stand_ins.plan import Plan
from airflow_lab.errors import LabError
from airflow_lab.project.stand_ins import S3, Postgres, Smtp
from airflow_lab.waiting import wait_until

# Long enough for Postgres to recover from a kill on a busy laptop.
START_SECONDS = 120


def is_ready(plan: Plan, service: str) -> bool:
    """One request to the service's host port."""
    client = {Postgres.service: plan.databases, S3.service: plan.objects, Smtp.service: plan.mail}[service]
    return client is not None and client.is_ready()


def prepare(plan: Plan, seconds: float = START_SECONDS) -> None:
    """Waits for each stand-in, then creates the logins, databases and buckets that are missing."""
    for service in plan.services:
        if not wait_until(partial(is_ready, plan, service), seconds=seconds):
            logs = hints.command("logs", service=service)
            raise LabError(f"The {service} stand-in did not answer in {seconds:.0f} s. See {logs}.")
    if plan.databases:
        plan.databases.prepare()
    if plan.objects:
        plan.objects.create_buckets(plan.buckets)
