CREATE TABLE monthly_borough AS
SELECT
    unnest(?::VARCHAR[]) AS fleet,
    unnest(?::DATE[]) AS month,
    unnest(?::VARCHAR[]) AS borough,
    unnest(?::BIGINT[]) AS trips,
    unnest(?::DECIMAL(24, 2)[]) AS fares,
    unnest(?::DECIMAL(24, 2)[]) AS tips
