WITH zones AS (SELECT unnest(?) AS pickup_zone, unnest(?) AS borough),
by_zone AS (
    SELECT pickup_zone, count(*) AS trips, sum(fare_amount) AS fares, coalesce(sum(tip_amount), 0) AS tips
    FROM trips
    WHERE verdict = 'kept'
    GROUP BY 1
)
SELECT coalesce(borough, 'Unknown'), sum(trips), sum(fares), sum(tips)
FROM by_zone LEFT JOIN zones USING (pickup_zone)
GROUP BY 1
ORDER BY 1
