-- DELETE, not TRUNCATE: readers go on seeing the old rows until the commit.
DELETE FROM {table};
DELETE FROM loaded_files WHERE table_name = %(table)s
