-- The rows that side 0 (the start) and side 1 (a clean run) have cell for cell, and side 2 (the trial) has lost.
WITH prints AS MATERIALIZED ({prints}),
lost AS (
    SELECT print, count_if(side = 1) - count_if(side = 2) AS how_many FROM prints GROUP BY print HAVING how_many > 0
),
untouched AS (
    (SELECT print, {cells} FROM prints WHERE side = 1 EXCEPT ALL SELECT print, {cells} FROM prints WHERE side = 2)
    INTERSECT ALL
    SELECT print, {cells} FROM prints WHERE side = 0
)
SELECT 0 AS part{kept} FROM untouched JOIN lost USING (print)
QUALIFY row_number() OVER (PARTITION BY print ORDER BY {cells}) <= how_many
