"""Files dropped in a folder, loaded into a table exactly once. It imports no Airflow."""
