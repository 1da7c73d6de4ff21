INSERT INTO loaded_files (table_name, content_sha256, file_name) VALUES (%(table)s, %(digest)s, %(file)s)
ON CONFLICT DO NOTHING
