"""Modules that each Celery worker imports as it starts. airflow.cfg lists them."""
