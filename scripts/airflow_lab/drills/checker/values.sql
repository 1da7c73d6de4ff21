-- What the checker can tell from a value's text.

-- An ISO time, or seconds, milliseconds, microseconds or nanoseconds since 1970, as seconds since 1970.
CREATE OR REPLACE MACRO seconds_of(value) AS CASE
    WHEN regexp_full_match(value, '\d{4}-\d\d-\d\d[T ]\d\d:\d\d[0-9:.+Z-]*')
        THEN CASE
            -- The cast that heeds an offset is much the slower one.
            WHEN regexp_matches(value[17:], '[+-]') AND NOT suffix(value, '+00') AND NOT suffix(value, '+00:00')
                THEN epoch(try_cast(value AS TIMESTAMPTZ))
            ELSE epoch(try_cast(value AS TIMESTAMP))
        END
    WHEN regexp_full_match(value, '[12]\d{9}(\.\d+)?') THEN try_cast(value AS DOUBLE)
    WHEN regexp_full_match(value, '[12]\d{9}(\d{3}){1,3}') THEN try_cast(value[:10] AS DOUBLE)
END;

CREATE OR REPLACE MACRO is_during(value, started, ended) AS
    coalesce(seconds_of(value) BETWEEN started AND ended, false);

-- Also the run's date, and its time in any time zone if the value names none.
CREATE OR REPLACE MACRO shows_clock(value, started, ended) AS CASE
    WHEN regexp_full_match(value, '\d{4}-\d\d-\d\d')
        THEN coalesce(epoch(try_cast(value AS DATE)) BETWEEN started - 86400 AND ended, false)
    WHEN regexp_full_match(value, '\d{4}-\d\d-\d\d[T ][0-9:.]+')
        THEN is_during(value, started - 12 * 3600, ended + 14 * 3600)
            AND (seconds_of(value) - started + 12 * 3600) % 900 <= ended - started
    ELSE is_during(value, started, ended)
END;

CREATE OR REPLACE MACRO is_uuid_or_hash(value) AS
    regexp_full_match(value, '(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,128}');

-- Also a random token. Hardly any of those fail this test, but some other texts pass it.
CREATE OR REPLACE MACRO may_be_id(value) AS CASE
    WHEN is_uuid_or_hash(value) THEN true
    ELSE regexp_full_match(value, '[\w+/-]{10,128}=*') AND regexp_matches(value, '[a-z]')
        AND regexp_matches(value, '[A-Z]') AND NOT regexp_full_match(value, '[A-Z][a-z_-]+')
END;

-- Takes the punctuation out of the random tokens in a text, such as `k3-Jx_9aQ`, so that each is one token.
-- What stands in front of a date stays as it is, and so does an opening such as `order-15-`.
CREATE OR REPLACE MACRO with_whole_ids(value) AS CASE
    WHEN regexp_matches(value, '[\w+/-]{16}') AND regexp_matches(value, {mixed_case}) THEN array_to_string(
        list_transform(
            regexp_extract_all(
                value, '(?s)[\w-]*\d{4}-\d\d-\d\d[_-]?|(?:[a-z]{4,}[_-])+\d+[_-]|[\w+/]{22,}==?\B|[\w-]+|.'
            ),
            lambda piece: CASE
                WHEN strlen(piece) >= 16 AND regexp_matches(piece, {mixed_case})
                    AND NOT regexp_matches(piece, '\d{4}-\d\d-\d\d')
                    AND NOT regexp_full_match(piece, {word} || '([_/-]+' || {word} || ')*')
                THEN translate(piece, '-_+/', 'wxyz') ELSE piece
            END
        ),
        ''
    )
    ELSE value
END;

-- Anything at all may have changed behind a hash or in binary data, so no part of them is ever left out.
CREATE OR REPLACE MACRO is_opaque(value) AS
    starts_with(value, {hashed}) OR (starts_with(value, '\x') AND strlen(value) > 130);

CREATE OR REPLACE MACRO is_number(value) AS regexp_full_match(value, '-?\d+(\.\d+)?(e[-+]?\d+)?');

-- A hyphen after a key is a minus sign, as it is after a space.
CREATE OR REPLACE MACRO with_spaced_signs(value) AS regexp_replace(value, '(":|=)(-\d+\.\d|-\d+[,}&])', '\1 \2', 'g');

CREATE OR REPLACE MACRO tokens_of(value) AS CASE
    WHEN is_number(value) THEN [value]
    WHEN is_opaque(value) THEN []
    ELSE regexp_extract_all(with_whole_ids(with_spaced_signs(value)), {token})
END;

-- What is left around the tokens. Padding changes with the width of a number, so it does not count.
CREATE OR REPLACE MACRO outline_of(value) AS CASE
    WHEN is_number(value) THEN '0'
    WHEN is_opaque(value) THEN value
    ELSE replace(regexp_replace(with_whole_ids(with_spaced_signs(value)), {token}, '0', 'g'), ' ', '')
END;
