# A second Postgres server, for the databases that a project declares.
ARG CORE
FROM ${CORE} AS core
COPY . /opt/lab/stand-in
# A new lab only has to copy this cluster. Its superuser is not `postgres`: projects declare that name.
RUN install -d -o postgres -g postgres /opt/lab/empty-databases /var/lib/databases \
    && setpriv --reuid=postgres --regid=postgres --init-groups sh -ec ' \
        export PGDATA=/opt/lab/empty-databases; \
        initdb --username=airflow_lab --encoding=UTF8 --locale=C.UTF-8 --auth=trust --no-sync >/dev/null; \
        echo "CREATE DATABASE airflow_lab" | postgres --single -F postgres >/dev/null'
