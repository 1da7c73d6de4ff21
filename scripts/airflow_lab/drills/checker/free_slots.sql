-- The slots whose tokens differ between clean runs, each with the tokens that it must hold all the same.
-- Side 0 is the starting state, and the other sides are the clean runs.
counted AS (
    SELECT slot, token, any_value(field) AS field, any_value(hash(shape, field, place)) AS alike,
        any_value(name) AS name, try_cast(token AS DOUBLE) AS number, count_if(side = 0) AS at_start,
        least({counts}) AS fewest, greatest({counts}) AS most
    FROM tokens GROUP BY slot, token HAVING most > 0
),
spread AS (
    SELECT alike, min(number) AS lowest, max(number) AS highest, count(DISTINCT slot) AS varying
    FROM counted WHERE fewest < most AND isfinite(number) GROUP BY alike
),
ranged AS (
    SELECT counted.*, varying, fewest > at_start AND number BETWEEN lowest AND highest AS is_within,
        bool_or(fewest < most) OVER (PARTITION BY slot) AS slot_varies,
        count_if(is_within) OVER (PARTITION BY alike) AS within
    FROM counted LEFT JOIN spread USING (alike)
),
judged AS (
    -- Two runs can agree on a varying value by chance.
    SELECT *, fewest > at_start AND coalesce(
        (field IN ({durations}) AND varying > 0)
        OR (is_within AND (slot_varies OR varying >= {varying_per_chance} * within))
        OR (slot_varies AND is_during(token, {started}, {ended})),
        false
    ) AS by_chance
    FROM ranged
)
SELECT slot, name, field, token, CASE WHEN by_chance THEN least(fewest, at_start) ELSE fewest END AS required
FROM judged
QUALIFY bool_or(slot_varies OR by_chance) OVER (PARTITION BY slot)
