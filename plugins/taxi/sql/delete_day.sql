DELETE FROM daily_zone WHERE fleet = %(fleet)s AND day = %(period)s
