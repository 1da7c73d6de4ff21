-- Every table and view, with what the checker must know of its columns.
WITH RECURSIVE numbered AS (
    -- Columns that a sequence fills, and the foreign keys that lead to them.
    SELECT attrelid, attnum FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%'
    UNION
    SELECT conrelid, conkey[array_position(confkey, attnum)]
    FROM numbered JOIN pg_constraint ON confrelid = attrelid AND attnum = ANY(confkey)
),
relations AS (
    SELECT c.oid, nspname AS schema, relname AS name, relkind AS kind,
        CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname AS label
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname !~ '^(pg_.*|information_schema|lab_drill)$' AND relkind IN ('r', 'm', 'v') AND relispopulated
)
SELECT r.schema, r.name, r.label, CASE r.kind WHEN 'v' THEN pg_get_viewdef(r.oid) END AS definition,
    (
        SELECT coalesce(json_agg(json_build_object(
            'name', attname,
            'is_float', 'float8'::regtype IN (atttypid, typbasetype),
            'may_be_long', attlen = -1 AND typcategory <> 'N',
            'is_numbered', (attrelid, attnum) IN (TABLE numbered)
        ) ORDER BY attnum), '[]')
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped
    ) AS columns,
    (
        SELECT coalesce(json_agg(json_build_array(own.attname, parent.label, theirs.attname) ORDER BY conname), '[]')
        FROM pg_constraint
        JOIN relations parent ON parent.oid = confrelid
        JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, conkey[1])
        JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, confkey[1])
        -- A key to a partitioned table is repeated for each partition, none of which has all the parents.
        WHERE conrelid = r.oid AND cardinality(conkey) = 1 AND conparentid = 0
    ) AS foreign_keys
FROM relations r ORDER BY r.label
