SET enable_progress_bar = false;
SET preserve_insertion_order = false;
SET TimeZone = 'UTC';

-- The last digits of a floating-point sum depend on the order in which its terms were added.
-- Twelve digits are kept, and never fewer than two decimals.
CREATE OR REPLACE MACRO float_text(number) AS CASE
    WHEN number = trunc(number) AND abs(number) < 1e15 THEN number::BIGINT::VARCHAR
    WHEN abs(number) BETWEEN 1e10 AND 1e15 THEN regexp_replace(printf('%.2f', number), '\.?0?0$', '')
    ELSE printf('%.12g', number)
END;

-- Text has no types. A number in it is taken for a float only if it is spelled as programs print one:
-- 15 to 17 digits, and no zero at the end.
CREATE OR REPLACE MACRO untyped_text(value) AS CASE
    WHEN NOT contains(value, '.') THEN value
    WHEN regexp_full_match(value, '-?\d+\.0') THEN value[:-3]
    WHEN strlen(value) > 15 AND regexp_full_match(value, '-?\d+\.\d{4,}[1-9](e-\d+)?') THEN CASE
        WHEN strlen(ltrim(replace(split_part(value, 'e', 1), '.', ''), '-0')) BETWEEN 15 AND 17
            THEN float_text(try_cast(value AS DOUBLE))
        ELSE value
    END
    ELSE value
END;
