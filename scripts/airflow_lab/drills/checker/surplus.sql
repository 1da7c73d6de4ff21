-- For each name, how many rows one side has beyond the other, and a few of them. Side 1 is the expected one.
WITH prints AS NOT MATERIALIZED ({prints}),
surplus AS MATERIALIZED (
    SELECT name, print, sum(CASE side WHEN 1 THEN -1 ELSE 1 END) AS excess, CASE WHEN excess < 0 THEN 1 ELSE 2 END AS larger
    FROM prints GROUP BY name, print HAVING excess <> 0
),
totals AS (
    SELECT name, larger, sum(abs(excess)) AS total, unnest(min(print, {samples})) AS print
    FROM surplus GROUP BY name, larger
)
SELECT name, larger, total, abs(excess), min({cells}, {samples})
FROM totals JOIN surplus USING (name, larger, print) JOIN prints USING (name, print)
WHERE side = larger
GROUP BY name, larger, total, excess, print
