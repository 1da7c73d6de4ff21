DELETE FROM monthly_borough WHERE fleet = %(fleet)s AND month = %(period)s
