-- Every statement that the host runs on Airflow's own tables. `Metadata.query` takes them by name.
-- It writes to them only where the REST API has no way, or would make the user wait.

-- name: heartbeats
SELECT hostname, start_date, extract(epoch FROM now() - latest_heartbeat)::float AS silence
FROM job WHERE state = 'running' AND latest_heartbeat > now() - interval '1 day'

-- name: dag
SELECT dag_id, is_paused, is_draining, is_stale, max_active_runs, relative_fileloc AS file,
    array(SELECT name FROM dag_tag WHERE dag_tag.dag_id = dag.dag_id) AS tags
FROM dag WHERE dag_id = %(dag)s

-- name: parsed_files
-- With the seconds since each parse began. Postgres works them out: under Docker Desktop its clock is not the host's.
SELECT dag_id, relative_fileloc AS file,
    extract(epoch FROM now() - last_parsed_time)::float + coalesce(last_parse_duration, 0) AS age
FROM dag WHERE NOT is_stale AND NOT has_import_errors AND last_parsed_time IS NOT NULL
UNION ALL
SELECT NULL, filename, extract(epoch FROM now() - timestamp)::float FROM import_error

-- name: request_parse
-- The API can ask only for files that already hold a DAG or an error.
INSERT INTO dag_priority_parsing_request (id, bundle_name, relative_fileloc)
SELECT md5('dags-folder:' || file), 'dags-folder', file FROM unnest(%(files)s::text[]) AS file
ON CONFLICT DO NOTHING

-- name: a_waiting_parse_request
SELECT 1 FROM dag_priority_parsing_request LIMIT 1

-- name: import_errors
SELECT filename, stacktrace FROM import_error ORDER BY filename

-- name: a_running_task
SELECT 1 FROM task_instance WHERE state = 'running' LIMIT 1

-- name: all_runs
SELECT dag_id, run_id, logical_date, state, conf FROM dag_run

-- name: runs_of_dag
-- Those between two logical dates, where these are given.
SELECT run_id, logical_date FROM dag_run
WHERE dag_id = %(dag)s AND (%(first)s::timestamptz IS NULL OR logical_date BETWEEN %(first)s AND %(last)s)
ORDER BY logical_date

-- name: runs_by_id
SELECT run_id, logical_date, state FROM dag_run WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) ORDER BY logical_date

-- name: latest_run
SELECT run_id FROM dag_run WHERE dag_id = %(dag)s ORDER BY start_date DESC NULLS LAST LIMIT 1

-- name: unfinished_runs
SELECT run_id, logical_date, backfill_id FROM dag_run WHERE dag_id = %(dag)s AND state IN ('queued', 'running')

-- name: count_run_states
SELECT state, count(*) FROM dag_run WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) GROUP BY 1

-- name: reset_run
-- A rerun would keep its old conf, and the interval that Airflow inferred if it was triggered by hand.
UPDATE dag_run SET conf = %(conf)s,
    data_interval_start = CASE WHEN %(end)s::timestamptz IS NULL THEN data_interval_start ELSE logical_date END,
    data_interval_end = coalesce(%(end)s, data_interval_end)
WHERE dag_id = %(dag)s AND logical_date = %(date)s
RETURNING run_id

-- name: a_paused_backfill
SELECT 1 FROM backfill WHERE dag_id = %(dag)s AND is_paused

-- name: close_backfills
-- The scheduler does this every 30 s, and until then refuses the next backfill. A cancelled backfill
-- stays paused, which would strand its runs when they are cleared.
UPDATE backfill b SET completed_at = coalesce(completed_at, now()), is_paused = false
WHERE dag_id = %(dag)s AND (completed_at IS NULL OR is_paused)
    AND EXISTS (SELECT FROM backfill_dag_run WHERE backfill_id = b.id)
    AND NOT EXISTS (SELECT FROM dag_run WHERE backfill_id = b.id AND state IN ('queued', 'running'))

-- name: end_drain
-- The scheduler does this too, a moment after the command has ended.
UPDATE dag SET is_paused = true, is_draining = false
WHERE dag_id = %(dag)s AND is_draining
    AND NOT EXISTS (SELECT FROM dag_run WHERE dag_id = %(dag)s AND state IN ('queued', 'running'))

-- name: tasks_of_runs
-- A task has a row for each try. The latest is in the "working set".
SELECT run_id, task_id, region_index AS map_index, state, try_number AS tries, hostname
FROM task_instance
WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) AND working_set AND state IS DISTINCT FROM 'removed'
ORDER BY start_date, task_id, region_index

-- name: xcoms
SELECT key, value FROM xcom_v2 x JOIN task_instance t ON t.id = x.task_instance_id
WHERE dag_id = %(dag)s AND run_id = %(run)s AND task_id = %(task)s AND region_index = %(index)s
    AND try_number = %(try_number)s
ORDER BY x.timestamp

-- name: mapped_progress
SELECT task_id, count(*) AS total,
    count(*) FILTER (WHERE state IN ('success', 'failed', 'skipped', 'upstream_failed')) AS done
FROM task_instance
WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) AND working_set AND region_index >= 0
    AND state IS DISTINCT FROM 'removed'
GROUP BY 1

-- name: requests_for_input
SELECT run_id, task_id, region_index AS map_index, subject
FROM task_instance t JOIN hitl_detail h ON h.ti_id = t.id
WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) AND working_set AND responded_at IS NULL
    AND state IN ('awaiting_input', 'deferred')
ORDER BY 1, 2, 3

-- name: awaited_dags
-- By the rendered fields of TriggerDagRunOperator and ExternalTaskSensor, which their subclasses have too.
SELECT t.task_id, other, d.is_paused, rendered_fields ->> 'external_dag_id' IS NOT NULL AS is_sensor,
    min(r.logical_date) AS logical_date
FROM task_instance t JOIN dag_run r USING (dag_id, run_id) JOIN rtif_v2 f ON f.task_instance_id = t.id
    CROSS JOIN coalesce(rendered_fields ->> 'trigger_dag_id', rendered_fields ->> 'external_dag_id') AS other
    LEFT JOIN dag d ON d.dag_id = other AND NOT d.is_stale
WHERE t.dag_id = %(dag)s AND run_id = ANY(%(runs)s) AND working_set AND other <> t.dag_id
    AND t.state IN ('running', 'deferred', 'up_for_reschedule')
    -- A task that only starts a run, and does not wait for it, has ended by then.
    AND (t.state <> 'running' OR now() - t.start_date > '2 s')
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2

-- name: downstream
-- Runs that these runs' tasks triggered, and DAGs that are scheduled on the assets that they updated.
WITH tasks AS (SELECT id FROM task_instance WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) AND working_set)
SELECT r.dag_id, r.run_id, r.state, d.is_paused, NULL AS asset
FROM tasks t JOIN xcom_v2 x ON x.task_instance_id = t.id AND x.key = 'trigger_run_id'
    JOIN rtif_v2 f ON f.task_instance_id = t.id
    JOIN dag_run r ON r.dag_id = f.rendered_fields ->> 'trigger_dag_id' AND r.run_id = x.value #>> '{}'
    JOIN dag d ON d.dag_id = r.dag_id
UNION
SELECT d.dag_id, r.run_id, r.state, d.is_paused OR (d.is_draining AND r.run_id IS NULL), min(a.name)
FROM tasks t JOIN asset_event e ON e.source_task_instance_id = t.id JOIN asset a ON a.id = e.asset_id
    CROSS JOIN LATERAL (
        SELECT dag_id FROM dag_schedule_asset_reference WHERE asset_id = a.id
        UNION SELECT dag_id FROM dag_schedule_asset_name_reference WHERE name = a.name
        UNION SELECT dag_id FROM dag_schedule_asset_uri_reference WHERE uri = a.uri
        UNION SELECT dag_id FROM dag_schedule_asset_alias_reference JOIN asset_alias_asset_event USING (alias_id)
            WHERE event_id = e.id
    ) scheduled
    JOIN dag d ON d.dag_id = scheduled.dag_id AND NOT d.is_stale
    LEFT JOIN (dagrun_asset_event used JOIN dag_run r ON r.id = used.dag_run_id)
        ON used.event_id = e.id AND r.dag_id = d.dag_id
GROUP BY 1, 2, 3, 4
ORDER BY 1, 2

-- name: unfinished_tasks
SELECT DISTINCT task_id, state, queue, pool, pool_slots, slots, now() - scheduled_dttm > '20 s' AS long
FROM task_instance LEFT JOIN slot_pool USING (pool)
WHERE dag_id = %(dag)s AND run_id = ANY(%(runs)s) AND working_set
    AND state NOT IN ('success', 'failed', 'skipped', 'upstream_failed', 'removed')
ORDER BY 1, 2

-- name: save_pool
INSERT INTO slot_pool (pool, slots, description, include_deferred)
VALUES (%(name)s, %(slots)s, %(description)s, %(include_deferred)s)
ON CONFLICT (pool) DO UPDATE
SET (slots, description, include_deferred) = (excluded.slots, excluded.description, excluded.include_deferred)
WHERE %(overwrite)s

-- name: tasks_without_pool
SELECT DISTINCT d.dag_id, task ->> 'task_id' AS task, wanted.pool
FROM dag d,
    LATERAL (SELECT data FROM serialized_dag s WHERE s.dag_id = d.dag_id ORDER BY created_at DESC LIMIT 1) s,
    jsonb_path_query(s.data::jsonb, '$.dag.tasks[*].__var') AS task,
    coalesce(task ->> 'pool', task #>> '{partial_kwargs,pool}') AS wanted (pool)
WHERE NOT d.is_stale AND wanted.pool NOT IN (SELECT pool FROM slot_pool)
ORDER BY 1, 2

-- name: queues_of_tasks
SELECT DISTINCT queue
FROM dag d,
    LATERAL (SELECT data FROM serialized_dag s WHERE s.dag_id = d.dag_id ORDER BY created_at DESC LIMIT 1) s,
    jsonb_path_query(s.data::jsonb, '$.dag.tasks[*].__var') AS task,
    coalesce(task ->> 'queue', task #>> '{partial_kwargs,queue}') AS queue
WHERE NOT d.is_stale AND queue IS NOT NULL

-- name: status_dags
SELECT dag_id AS dag, CASE WHEN is_paused THEN 'paused' WHEN is_draining THEN 'draining' ELSE 'on' END AS state,
    timetable_summary AS schedule,
    (SELECT count(*) FROM dag_run r WHERE r.dag_id = dag.dag_id AND state IN ('queued', 'running')) AS unfinished
FROM dag WHERE NOT is_stale ORDER BY 1

-- name: status_import_errors
SELECT filename AS file, substring(trim(stacktrace, E'\n') FROM '[^\n]*$') AS error FROM import_error

-- name: status_runs
SELECT dag_id AS dag, to_char(logical_date, 'YYYY-MM-DD HH24:MI') AS logical_date, state,
    round(extract(epoch FROM end_date - start_date), 1) AS seconds
FROM dag_run ORDER BY coalesce(start_date, queued_at) DESC LIMIT 8

-- The rest is for drills, and runs in their sandbox, except where it only reads the user's lab.

-- name: newest_ids
SELECT (SELECT coalesce(max(id), 0) FROM dag_run) AS run, (SELECT coalesce(max(id), 0) FROM asset_event) AS event

-- name: forget_runs_after
DELETE FROM asset_dag_run_queue;
DELETE FROM dag_run WHERE id > %(run)s;
DELETE FROM asset_event WHERE id > %(event)s

-- name: wake_only_asset_dags
-- Everything else is paused, so that no schedule starts a run in the middle of a trial.
UPDATE dag SET is_paused = NOT coalesce(timetable_type ~ 'AssetTriggered|PartitionedAsset', false), is_draining = false

-- name: dags_with_unfinished_runs
SELECT DISTINCT dag_id, is_paused FROM dag_run JOIN dag USING (dag_id) WHERE state IN ('queued', 'running')

-- name: runs_after
SELECT dag_id, run_id, state, start_date, end_date FROM dag_run WHERE id > %(run)s ORDER BY id

-- name: tries_after
-- Every try that reached a worker.
SELECT dag_id, run_id, task_id, region_index AS map_index, try_number AS number, t.state,
    coalesce(working_set, false) AS is_latest, t.start_date AS started, t.end_date AS ended
FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
WHERE r.id > %(run)s AND coalesce(hostname, '') <> '' AND t.start_date IS NOT NULL ORDER BY t.start_date

-- name: failed_tasks_after
SELECT dag_id, run_id, task_id, region_index AS map_index FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
WHERE r.id > %(run)s AND working_set AND t.state = 'failed' ORDER BY r.id

-- name: a_waiting_callback
SELECT 1 FROM callback WHERE type = 'dag_processor' LIMIT 1

-- name: dags_not_woken_by_assets
-- They have a time schedule too, so they stay paused although a new event is meant for them.
SELECT DISTINCT dag_id FROM asset_event e JOIN dag_schedule_asset_reference USING (asset_id) JOIN dag USING (dag_id)
WHERE e.id > %(event)s AND timetable_type ~ 'Asset(Or|And)Time'

-- name: stored_state
-- All that tasks can keep in Airflow from one run to the next, as JSON.
SELECT (SELECT coalesce(json_agg(t), '[]')::text FROM variable t) AS variables,
    (SELECT coalesce(json_agg(t), '[]')::text FROM asset_state_store t) AS asset_states

-- name: replace_stored_state
DELETE FROM variable;
INSERT INTO variable SELECT * FROM json_populate_recordset(NULL::variable, %(variables)s);
SELECT setval(pg_get_serial_sequence('variable', 'id'), max(id)) FROM variable;
DELETE FROM asset_state_store;
INSERT INTO asset_state_store SELECT * FROM json_populate_recordset(NULL::asset_state_store, %(asset_states)s)

-- name: pools_and_connections
SELECT (SELECT coalesce(json_agg(t), '[]')::text FROM slot_pool t) AS pools,
    (SELECT coalesce(json_agg(t), '[]')::text FROM connection t WHERE conn_id = ANY(%(ids)s::text[])) AS connections

-- name: replace_pools_and_connections
DELETE FROM slot_pool;
INSERT INTO slot_pool SELECT * FROM json_populate_recordset(NULL::slot_pool, %(pools)s);
SELECT setval(pg_get_serial_sequence('slot_pool', 'id'), max(id)) FROM slot_pool;
DELETE FROM connection;
INSERT INTO connection SELECT * FROM json_populate_recordset(NULL::connection, %(connections)s);
SELECT setval(pg_get_serial_sequence('connection', 'id'), max(id)) FROM connection

-- name: connection_ids
SELECT conn_id, host, login, schema FROM connection ORDER BY 1
