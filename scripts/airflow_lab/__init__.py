"""The host tool behind every make target, and the pytest fixture. It never imports Airflow."""

__version__ = "0.2.0"
