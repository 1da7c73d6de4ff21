-- No key stands twice in any table.
-- covers: SELECT count(*) FROM loaded_periods
SELECT 'daily_zone' AS "table", fleet, day AS period, zone::text AS key, count(*) AS copies
FROM daily_zone GROUP BY fleet, day, zone HAVING count(*) > 1
UNION ALL
SELECT 'monthly_borough', fleet, month, borough, count(*)
FROM monthly_borough GROUP BY fleet, month, borough HAVING count(*) > 1
UNION ALL
SELECT 'load_audit', fleet, period, grain, count(*)
FROM load_audit GROUP BY fleet, period, grain HAVING count(*) > 1
