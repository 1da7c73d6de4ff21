CREATE TABLE IF NOT EXISTS station_days (day date, station text, rides integer, minutes integer)
