SELECT pickup_at, pickup_zone, dropoff_zone, fare_amount, tip_amount FROM trips WHERE verdict = 'kept'
