-- The tables hold exactly the trips that the audit says were loaded.
-- covers: SELECT count(*) FROM load_audit
SELECT fleet, grain, period, rows_loaded AS audited, trips AS in_table
FROM load_audit FULL JOIN loaded_periods USING (fleet, grain, period)
WHERE rows_loaded IS DISTINCT FROM coalesce(trips, 0)
ORDER BY fleet, period
