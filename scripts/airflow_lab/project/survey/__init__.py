"""Reads a project to learn what its lab.toml should say. Nothing here runs the project's code or writes a file."""

from airflow_lab.project.survey.code import queues_named
from airflow_lab.project.survey.connections import stand_in_kind
from airflow_lab.project.survey.findings import Findings, look
from airflow_lab.project.survey.layout import has_dags

__all__ = ["Findings", "has_dags", "look", "queues_named", "stand_in_kind"]
