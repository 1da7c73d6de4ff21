-- title: Where the data came from
-- kind: table
-- empty: Nothing is loaded.
SELECT
    fleet,
    CASE grain WHEN 'month' THEN to_char(min(period), 'YYYY-MM') ELSE min(period) || ' to ' || max(period) END AS period,
    origin,
    split_part(source_url, '/', 3) AS source,
    sum(rows_loaded) AS loaded,
    sum(rows_read - rows_loaded) AS rejected
FROM (
    -- Days in a row from one file share this number.
    SELECT *, period - (row_number() OVER (PARTITION BY fleet, grain, raw_file ORDER BY period))::int AS stretch
    FROM load_audit
) AS audit
GROUP BY fleet, grain, origin, source_url, raw_file, stretch
ORDER BY min(period) DESC, fleet DESC, grain
