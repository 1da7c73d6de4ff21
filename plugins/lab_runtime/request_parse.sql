-- The API can ask only for files that already hold a DAG or an error.
INSERT INTO dag_priority_parsing_request (id, bundle_name, relative_fileloc)
SELECT md5('dags-folder:' || file), 'dags-folder', file FROM unnest(%s::text[]) AS file
ON CONFLICT DO NOTHING
