-- Every layout in one shape. Values go through DOUBLE, so that 12, 12.0 and '12.0' are the same.
CREATE VIEW trips AS
WITH typed AS (
    SELECT
        TRY_CAST(pickup AS TIMESTAMP) AS pickup_at,
        -- 264 is TLC's own id for an unknown zone.
        coalesce(TRY_CAST(PULocationID AS INTEGER), 264) AS pickup_zone,
        coalesce(TRY_CAST(DOLocationID AS INTEGER), 264) AS dropoff_zone,
        TRY_CAST(fare_amount AS DOUBLE) AS fare,
        TRY_CAST(tip_amount AS DOUBLE) AS tip
    FROM raw
)
SELECT
    pickup_at,
    pickup_zone,
    dropoff_zone,
    TRY_CAST(fare AS DECIMAL(18, 2)) AS fare_amount,
    TRY_CAST(tip AS DECIMAL(18, 2)) AS tip_amount,
    CASE
        WHEN pickup_at IS NULL
            OR pickup_at < getvariable('period_start')
            OR pickup_at >= getvariable('period_end') THEN 'outside'
        WHEN fare < 0 THEN 'negative'
        -- Null, NaN, infinite, or too large to be money.
        WHEN fare IS NULL OR NOT fare < 1e15 THEN 'missing'
        ELSE 'kept'
    END AS verdict
FROM typed
