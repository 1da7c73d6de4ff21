COPY {table} ({names}) FROM STDIN WITH (FORMAT csv)
