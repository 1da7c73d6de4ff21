SELECT fleet, day, sum(trips) AS trips, sum(fares) AS fares, round(sum(fares) / sum(trips), 2) AS mean_fare
FROM {{ source('warehouse', 'daily_zone') }}
GROUP BY fleet, day
