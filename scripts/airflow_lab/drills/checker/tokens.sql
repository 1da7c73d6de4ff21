-- Splits texts into tokens: whole times, ids, numbers and words.
-- A token's slot is its place in a row, where a row is known by its steady cells, its punctuation and its words.
texts AS MATERIALIZED (
    SELECT *, row_number() OVER () AS row_id FROM ({rows})
),
split AS MATERIALIZED (
    SELECT side, name, row_id, field, unnest(tokens) AS token, generate_subscripts(tokens, 1) AS place
    FROM ({tokens_by_field})
),
words AS (
    {words}
),
marked AS MATERIALIZED (
    SELECT s.*, w.token IS NOT NULL OR lower(s.token) IN ('null', 'none', 'nan', 'true', 'false') AS is_word
    FROM split s LEFT JOIN words w USING (name, field, token)
),
keyed AS MATERIALIZED (
    SELECT texts.*, hash({outlines}, wording) AS shape, hash(hash(name, steady, {outlines}, wording)) AS row_key
    FROM texts LEFT JOIN (
        SELECT row_id, sum(hash(hash(field, place, token))) AS wording FROM marked WHERE is_word GROUP BY row_id
    ) USING (row_id)
),
tokens AS (
    SELECT m.side, m.name, row_id, field, place, token, shape, hash(hash(row_key, field, place)) AS slot
    FROM marked m JOIN keyed USING (row_id) WHERE NOT is_word
)
