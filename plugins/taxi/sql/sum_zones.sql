SELECT pickup_zone, count(*), sum(fare_amount) FROM trips WHERE verdict = 'kept' GROUP BY 1 ORDER BY 1
