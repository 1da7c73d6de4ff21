-- Every DAG file imports.
-- database: airflow
SELECT filename, stacktrace FROM import_error ORDER BY filename
