-- Every successful run's period is in the warehouse.
-- covers: SELECT count(*) FROM lab_runs WHERE state = 'success' AND dag_id ~ '^(taxi|green)_(daily|monthly)$'
WITH expected AS (
    SELECT dag_id, run_id, fleet, grain, CASE grain
        WHEN 'day' THEN coalesce((logical_date AT TIME ZONE 'UTC')::date, (conf ->> 'day')::date)
        ELSE coalesce(
            (date_trunc('month', logical_date AT TIME ZONE 'UTC') - interval '1 month')::date,
            (conf ->> 'month' || '-01')::date
        )
    END AS period
    FROM lab_runs JOIN (VALUES
        ('taxi_daily', 'yellow', 'day'), ('taxi_monthly', 'yellow', 'month'),
        ('green_daily', 'green', 'day'), ('green_monthly', 'green', 'month')
    ) AS dags (dag_id, fleet, grain) USING (dag_id)
    WHERE state = 'success'
)
SELECT dag_id, run_id, period
FROM expected LEFT JOIN loaded_periods USING (fleet, grain, period)
WHERE trips IS NULL
ORDER BY dag_id, period
