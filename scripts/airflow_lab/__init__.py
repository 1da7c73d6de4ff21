"""The host tool behind every make target, and the pytest fixture. It never imports Airflow."""
