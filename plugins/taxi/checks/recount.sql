-- Each period's trips and cents equal an independent recount of the raw file it was loaded from.
-- covers: SELECT count(*) FROM lab_recount
SELECT
    fleet, grain, period,
    t.trips, r.trips AS recounted_trips,
    (t.fares * 100)::numeric(38) AS cents, r.cents AS recounted_cents,
    r.problem
FROM lab_recount r LEFT JOIN loaded_periods t USING (fleet, grain, period)
WHERE (coalesce(t.trips, 0), coalesce(t.fares * 100, 0)) IS DISTINCT FROM (r.trips, r.cents)
ORDER BY fleet, period
