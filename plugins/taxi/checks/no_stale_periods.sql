-- No period comes from a file that the source has since replaced. Backfill those that do.
-- covers: SELECT count(*) FROM lab_recount
SELECT fleet, grain, period, origin, stale AS why
FROM lab_recount JOIN load_audit USING (fleet, grain, period)
WHERE stale IS NOT NULL
ORDER BY fleet, period
