"""Airflow's own tables. All the runtime's SQL on them is here, so an upgrade of Airflow has one place to check."""

import os

# For airflow.cfg, which can give a driver's options only as the name of a variable.
PREPARED_STATEMENTS = {"prepare_threshold": 1}

SCHEMA_REVISION = "SELECT version_num FROM alembic_version"

# Changes whenever the scheduler may have something new to do. Steps that the scheduler takes itself
# on a task's way to running are left out, so that they do not wake it again.
PROGRESS = """
    SELECT
        (SELECT sum(id + clear_number) FROM dag_run WHERE state IN ('queued', 'running')),
        (
            SELECT sum(hashtext(t.id::text || CASE
                WHEN t.state IS NULL OR t.state IN ('scheduled', 'queued', 'running') THEN ''
                ELSE t.state
            END))
            FROM dag_run r JOIN task_instance t USING (dag_id, run_id)
            WHERE r.state = 'running'
        ),
        (SELECT count(*) FROM dag WHERE NOT is_paused),
        (SELECT count(*) FROM asset_dag_run_queue)
"""

TASKS_IN_FLIGHT = "SELECT id FROM task_instance WHERE id = ANY(%s) AND state IN ('queued', 'running', 'restarting')"

# For each DAG file, when its last parse began.
PARSES_BEGUN = """
    SELECT relative_fileloc, min(extract(epoch FROM last_parsed_time) - coalesce(last_parse_duration, 0))::float
    FROM dag WHERE bundle_name = 'dags-folder' AND NOT is_stale AND NOT has_import_errors GROUP BY 1
    UNION ALL
    SELECT filename, extract(epoch FROM timestamp)::float FROM import_error WHERE bundle_name = 'dags-folder'
"""

REQUEST_PARSE = """
    INSERT INTO dag_priority_parsing_request (id, bundle_name, relative_fileloc)
    SELECT md5('dags-folder:' || file), 'dags-folder', file FROM unnest(%s::text[]) AS file
    ON CONFLICT DO NOTHING
"""


def address() -> str:
    """As a driver takes it, without SQLAlchemy's name for that driver."""
    return os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"].replace("+psycopg", "", 1)
