"""The Airflow side of the pipelines: specs, builders, operators, sensors, triggers and alerts."""
