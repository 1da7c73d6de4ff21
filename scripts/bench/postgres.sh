# What the official Postgres image does: make a cluster on first start, then run with default settings.
set -eu
if [ ! -d "$PGDATA" ]; then
    echo "$PASSWORD" > /tmp/password
    initdb --username=airflow --pwfile=/tmp/password --encoding=UTF8 --auth-host=scram-sha-256
    echo 'host all all all scram-sha-256' >> "$PGDATA/pg_hba.conf"
    printf 'CREATE DATABASE airflow\nCREATE DATABASE warehouse\n' | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
