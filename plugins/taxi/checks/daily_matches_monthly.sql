-- Wherever a month is complete in both, its days add up to it.
-- covers: SELECT count(*) FROM load_audit m WHERE grain = 'month' AND (period + interval '1 month')::date - period = (SELECT count(*) FROM load_audit d WHERE d.grain = 'day' AND d.fleet = m.fleet AND date_trunc('month', d.period) = m.period)
WITH days AS (
    SELECT fleet, date_trunc('month', period)::date AS period, count(*) AS days,
        sum(trips) AS trips, sum(fares) AS fares
    FROM loaded_periods
    WHERE grain = 'day'
    GROUP BY 1, 2
)
SELECT fleet, period AS month, d.trips AS daily_trips, m.trips AS monthly_trips,
    d.fares AS daily_fares, m.fares AS monthly_fares
FROM days d JOIN loaded_periods m USING (fleet, period)
WHERE m.grain = 'month'
    AND d.days = (period + interval '1 month')::date - period
    AND (d.trips, d.fares) <> (m.trips, m.fares)
ORDER BY fleet, period
