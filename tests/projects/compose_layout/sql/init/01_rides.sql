CREATE TABLE rides (day date, ride_id integer, station text, minutes integer);
