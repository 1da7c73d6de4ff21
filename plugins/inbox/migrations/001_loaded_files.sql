CREATE TABLE loaded_files (
    table_name text NOT NULL,
    content_sha256 text NOT NULL,
    file_name text NOT NULL,
    PRIMARY KEY (table_name, content_sha256)
);
