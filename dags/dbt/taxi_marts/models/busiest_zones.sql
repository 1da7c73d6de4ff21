SELECT fleet, day, place, zone, trips
FROM (
    SELECT *, row_number() OVER (PARTITION BY fleet, day ORDER BY trips DESC, zone) AS place
    FROM {{ source('warehouse', 'daily_zone') }}
) AS ranked
WHERE place <= 5
