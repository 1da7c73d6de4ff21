SELECT pickup_zone, fare_amount, verdict
FROM trips
WHERE pickup_at >= getvariable('period_start') AND pickup_at < getvariable('period_end')
