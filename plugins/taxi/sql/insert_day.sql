INSERT INTO daily_zone (fleet, day, zone, trips, fares) VALUES %s
