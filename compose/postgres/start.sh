# Starts Postgres on the lab's volume, from the image's prepared cluster the first time.
set -eu
export PGDATA=/var/lib/lab/data
if [ ! -d "$PGDATA" ]; then
    rm -rf "$PGDATA.new"
    cp -a /opt/lab/empty-cluster/data "$PGDATA.new"
    sync --file-system "$PGDATA.new"
    mv "$PGDATA.new" "$PGDATA"
fi
# Only this container uses the volume, so a lock file can only be left over from a kill.
rm -f "$PGDATA/postmaster.pid"

# Set at every start: a password that was changed or lost never locks anyone out of their data.
password() { printf "ALTER ROLE %s PASSWORD '%s';\n" "$1" "$(printf %s "$2" | sed "s/'/''/g")"; }
{
    password postgres "$POSTGRES_PASSWORD"
    password airflow "$AIRFLOW_PASSWORD"
    password warehouse "$WAREHOUSE_PASSWORD"
} | postgres --single -c log_min_error_statement=panic -c log_checkpoints=off postgres >/dev/null

# A drill moves this whole server's clock ahead. Airflow must not follow, so it gets a now() that the drill can correct.
if [ -n "${FAKETIME_TIMESTAMP_FILE:-}" ]; then
    postgres --single -c log_checkpoints=off airflow >/dev/null <<SQL
CREATE OR REPLACE FUNCTION public.now() RETURNS timestamptz STABLE LANGUAGE sql RETURN pg_catalog.now();
ALTER DATABASE airflow SET search_path = public, pg_catalog;
SQL
fi

# jit: compiling a query takes longer than running any of Airflow's.
# max_connections: three busy workers, the services' pools and the user's own tools together.
exec postgres -c listen_addresses='*' -c jit=off -c max_connections=200 -c log_checkpoints=off
