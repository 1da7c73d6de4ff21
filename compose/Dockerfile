# The core image: everything that is locked and that every lab needs. Postgres and Redis run it as it is.
# What a project adds (dbt, Debian's packages, its requirements) is installed on top by image/add.py.
#
# Kept within what Docker Engine 20.10 builds without BuildKit: no RUN --mount, no heredocs.
# Some storage drivers take seconds over each step, and longer the more the image holds. So the steps are few, the
# small ones come first, and there is no USER: compose.yaml gives every service its user.
ARG BASE=debian:trixie-slim
FROM ${BASE} AS core

# Most Python clients bring a list of authorities of their own. These settings send them to the system's store.
ENV PATH=/opt/venv/airflow/bin:/usr/lib/postgresql/17/bin:$PATH \
    LANG=C.UTF-8 \
    AIRFLOW_HOME=/opt/airflow \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt \
    PIP_DISABLE_PIP_VERSION_CHECK=1

# A fingerprint of host-ca.crt, by which the tool sees that the host has come to trust other authorities.
ARG CERTIFICATES
LABEL airflow-lab.certificates=${CERTIFICATES}

COPY locks /opt/lab/locks
COPY image/core.sh image/trust.py host-ca.crt /opt/lab/image/
RUN sh /opt/lab/image/core.sh

COPY postgres /opt/lab/postgres
RUN install -d -o postgres -g postgres /opt/lab/empty-cluster /var/lib/lab \
    && HOME=/tmp setpriv --reuid=postgres --regid=postgres --init-groups sh /opt/lab/postgres/prepare.sh
