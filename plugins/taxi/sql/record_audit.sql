DELETE FROM load_audit WHERE fleet = %(fleet)s AND grain = %(grain)s AND period = %(period)s;
INSERT INTO load_audit (
    fleet, grain, period, origin, source_url, raw_file, rows_read,
    rejected_outside_period, rejected_missing_fare, rejected_negative_fare, rows_loaded
) VALUES (
    %(fleet)s, %(grain)s, %(period)s, %(origin)s, %(source_url)s, %(raw_file)s, %(rows_read)s,
    %(rejected_outside_period)s, %(rejected_missing_fare)s, %(rejected_negative_fare)s, %(rows_loaded)s
)
