CREATE TABLE daily_zone (
    fleet text NOT NULL,
    day date NOT NULL,
    zone integer NOT NULL,
    trips bigint NOT NULL,
    fares numeric(24, 2) NOT NULL,
    PRIMARY KEY (fleet, day, zone)
);

CREATE TABLE monthly_borough (
    fleet text NOT NULL,
    month date NOT NULL,
    borough text NOT NULL,
    trips bigint NOT NULL,
    fares numeric(24, 2) NOT NULL,
    tips numeric(24, 2) NOT NULL,
    PRIMARY KEY (fleet, month, borough)
);

CREATE TABLE load_audit (
    fleet text NOT NULL,
    grain text NOT NULL CHECK (grain IN ('day', 'month')),
    period date NOT NULL,
    origin text NOT NULL CHECK (origin IN ('synthetic', 'real')),
    source_url text NOT NULL,
    raw_file text NOT NULL,
    rows_read bigint NOT NULL,
    rejected_outside_period bigint NOT NULL,
    rejected_missing_fare bigint NOT NULL,
    rejected_negative_fare bigint NOT NULL,
    rows_loaded bigint NOT NULL,
    PRIMARY KEY (fleet, grain, period)
);

-- What the two tables hold for each period, in the audit's terms.
CREATE VIEW loaded_periods AS
SELECT fleet, 'day' AS grain, day AS period, sum(trips) AS trips, sum(fares) AS fares
FROM daily_zone GROUP BY fleet, day
UNION ALL
SELECT fleet, 'month', month, sum(trips), sum(fares)
FROM monthly_borough GROUP BY fleet, month;
