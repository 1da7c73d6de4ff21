-- Every value comes from a hash of the row's number, so the month is the same each time.
WITH dice AS (
    SELECT
        i,
        (i * $slots // $rows + 1)::INTEGER AS slot,
        (hash(i + $salt) >> 1)::BIGINT AS a,
        (hash(hash(i + $salt)) >> 1)::BIGINT AS b
    FROM range($rows) AS numbers (i)
),
drawn AS (
    SELECT
        i, a, b,
        getvariable('seconds')[slot] AS slot_start,
        slot_start + (a & 65535) * (getvariable('seconds')[slot + 1] - slot_start) // 65536 AS second,
        getvariable('zones')[((a >> 16) & 16383) + 1] AS PULocationID,
        getvariable('zones')[((a >> 30) & 16383) + 1] AS DOLocationID,
        PULocationID IN (132, 138) AS airport,
        -- Hundredths of a mile.
        (30 - if(airport, 330, 205) * ln(((b & 65535) + 1) / 65536))::INTEGER + if(airport, 850, 0) AS distance,
        if(((b >> 16) & 65535) < $negative, -1, 1) AS sign,
        (b >> 32) % 1000 AS payer,
        payer < 47 AS unreported,
        300 + 70 * (2 + distance // 19 + ((b >> 44) & 7)) AS fare,
        if(payer BETWEEN 47 AND 826 AND sign > 0, fare * (3 + ((b >> 48) & 3)) // 20, 0) AS tip,
        if(airport AND (b >> 50) & 1 = 1, 694, 0) AS tolls,
        if((b >> 52) & 3 = 0, 100, 0) AS surcharge
    FROM dice
)
SELECT
    if((a >> 44) & 3 = 0, 1, 2)::INTEGER AS VendorID,
    CASE
        -- About six rows in a million have a clock that is a little, or years, out.
        WHEN i % 330007 = 20011 THEN $month::TIMESTAMP - to_seconds(1 + (a & 1023))
        WHEN i % 330007 = 170003 THEN TIMESTAMP '2009-01-01' + to_seconds(a & 8191)
        ELSE make_timestamp(epoch_us($month::TIMESTAMP) + second * 1000000)
    END AS pickup,
    make_timestamp(epoch_us(pickup) + (180 + distance * 2 + ((a >> 46) & 255)) * 1000000) AS dropoff,
    CASE WHEN unreported THEN NULL WHEN (a >> 54) & 3 > 0 THEN 1 ELSE 2 + ((a >> 56) & 3) END::BIGINT
        AS passenger_count,
    if((b >> 54) % 50 = 0, 0, distance / 100)::DOUBLE AS trip_distance,
    CASE WHEN unreported THEN NULL WHEN PULocationID = 132 THEN 2 ELSE 1 END::BIGINT AS RatecodeID,
    CASE WHEN unreported THEN NULL WHEN (a >> 54) = 0 THEN 'Y' ELSE 'N' END AS store_and_fwd_flag,
    PULocationID,
    DOLocationID,
    CASE WHEN unreported THEN 0 WHEN payer <= 826 THEN 1 WHEN payer < 980 THEN 2 ELSE 4 END::BIGINT AS payment_type,
    sign * fare / 100 AS fare_amount,
    sign * surcharge / 100 AS extra,
    sign / 2 AS mta_tax,
    tip / 100 AS tip_amount,
    sign * tolls / 100 AS tolls_amount,
    NULL::DOUBLE AS ehail_fee,
    sign::DOUBLE AS improvement_surcharge,
    (sign * (fare + surcharge + tolls + 400 + if(airport, 175, 0)) + tip) / 100 AS total_amount,
    if(unreported, NULL, 1)::BIGINT AS trip_type,
    if(unreported, NULL, sign * 5 / 2) AS congestion_surcharge,
    if(unreported, NULL, if(airport, sign * 7 / 4, 0)) AS Airport_fee
FROM drawn
