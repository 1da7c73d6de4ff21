# Runs while the image is built. Leaves a migrated database cluster that a new lab only has to copy.
set -eu
export PGDATA=/opt/lab/empty-cluster/data PGHOST=/tmp
initdb --encoding=UTF8 --locale=C.UTF-8 --auth-local=trust --auth-host=scram-sha-256 >/dev/null
echo 'host all all all scram-sha-256' >> "$PGDATA/pg_hba.conf"
pg_ctl start --wait --options='-k /tmp -c listen_addresses= -c fsync=off' >/dev/null
for name in airflow warehouse; do
    psql -q -c "CREATE ROLE $name LOGIN" -c "CREATE DATABASE $name OWNER $name" \
        -c "REVOKE ALL ON DATABASE $name FROM PUBLIC"
done
AIRFLOW_HOME=/tmp/airflow AIRFLOW__CORE__LOAD_EXAMPLES=False \
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN='postgresql://airflow@/airflow?host=/tmp' airflow db migrate
psql -At airflow -c 'SELECT version_num FROM alembic_version' > /opt/lab/empty-cluster/revision
pg_ctl stop --wait >/dev/null
rm -rf /tmp/airflow
