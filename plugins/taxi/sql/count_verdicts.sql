SELECT
    count(*),
    count(*) FILTER (verdict = 'outside'),
    count(*) FILTER (verdict = 'missing'),
    count(*) FILTER (verdict = 'negative'),
    count(*) FILTER (verdict = 'kept')
FROM trips
