-- Rows read equal rows loaded plus rows rejected.
-- covers: SELECT count(*) FROM load_audit
SELECT fleet, grain, period, rows_read, rows_loaded, rejected
FROM load_audit,
    LATERAL (SELECT rejected_outside_period + rejected_missing_fare + rejected_negative_fare) AS r (rejected)
WHERE rows_read <> rows_loaded + rejected
ORDER BY fleet, period
