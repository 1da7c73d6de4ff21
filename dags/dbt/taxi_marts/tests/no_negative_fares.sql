SELECT * FROM {{ ref('daily_totals') }} WHERE fares < 0
