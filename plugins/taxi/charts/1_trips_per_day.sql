-- title: Trips per day
-- kind: days
-- empty: No days are loaded. Try `make backfill`.
SELECT fleet, day, sum(trips) FROM daily_zone GROUP BY fleet, day ORDER BY fleet DESC
