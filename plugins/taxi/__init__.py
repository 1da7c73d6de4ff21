"""The taxi pipelines' logic. It imports no Airflow and reads no environment."""
