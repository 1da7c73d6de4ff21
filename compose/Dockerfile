# Kept within what Docker Engine 20.10 builds without BuildKit: no RUN --mount, no heredocs.
# `make up` assembles the build context (scripts/airflow_lab/docker/images.py) and tags each stage by its inputs.
ARG BASE=debian:trixie-slim

# Everything that is locked. Postgres, Redis and the source run this stage as it is.
FROM ${BASE} AS core
COPY host-ca.crt /opt/lab/host-ca.crt
ARG SSL_CERT_FILE=/opt/lab/host-ca.crt
RUN export DEBIAN_FRONTEND=noninteractive \
    && mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        -o Dpkg::Options::=--force-confold -o Dpkg::Options::=--force-unsafe-io \
        ca-certificates nginx postgresql-17 python3 python3-venv redis-server tzdata \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /etc/ssl/private/*

COPY locks /opt/lab/locks
# dbt pins libraries that Airflow also needs, so it gets its own environment.
RUN python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --quiet --no-cache-dir --cert "$SSL_CERT_FILE" -r /opt/lab/locks/uv.txt \
    && for name in airflow dbt; do \
        [ -f /opt/lab/locks/$name.txt ] || continue; \
        /opt/uv/bin/uv venv --quiet --python /usr/bin/python3 /opt/venv/$name \
        && /opt/uv/bin/uv pip install --quiet --no-cache --compile-bytecode --require-hashes \
            --python /opt/venv/$name -r /opt/lab/locks/$name.txt || exit 1; \
    done \
    && echo /opt/lab/cluster/runtime > /opt/venv/airflow/lib/python3.13/site-packages/lab-runtime.pth \
    && install -d -m 1777 /opt/airflow
ENV PATH=/opt/venv/airflow/bin:/usr/lib/postgresql/17/bin:$PATH LANG=C.UTF-8 AIRFLOW_HOME=/opt/airflow

COPY postgres /opt/lab/postgres
RUN install -d -o postgres -g postgres /opt/lab/empty-cluster /var/lib/lab \
    && HOME=/tmp setpriv --reuid=postgres --regid=postgres --init-groups sh /opt/lab/postgres/prepare.sh

# The user's packages on top, with every locked version held. Two steps only, since some storage drivers
# take seconds over each; so there is no USER either, and compose.yaml gives every service its user.
FROM core AS airflow
COPY requirements.txt host-ca.crt /opt/lab/
RUN grep -o '^[^ ]*==[^ ]*' /opt/lab/locks/airflow.txt > /tmp/held.txt \
    && SSL_CERT_FILE=/opt/lab/host-ca.crt /opt/uv/bin/uv pip install --no-cache --compile-bytecode \
        --python /opt/venv/airflow -r /tmp/held.txt -r /opt/lab/requirements.txt
