INSERT INTO monthly_borough (fleet, month, borough, trips, fares, tips) VALUES %s
