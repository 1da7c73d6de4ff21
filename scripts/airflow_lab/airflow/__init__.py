"""Talking to the lab's Airflow: its REST API, its tables, its parser, and DAG runs."""
