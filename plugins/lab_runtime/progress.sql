-- Changes whenever the scheduler may have something new to do. Steps that the scheduler takes itself
-- on a task's way to running are left out, so that they do not wake it again.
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
