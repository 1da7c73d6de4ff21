SELECT strftime(mode(date_trunc('month', pickup_at)), '%Y-%m') FROM trips
