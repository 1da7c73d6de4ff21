-- Damage inside a column shows only when that column is read.
SELECT bit_xor(hash(PULocationID, DOLocationID, tip_amount)) FROM raw
