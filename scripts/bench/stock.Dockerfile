ARG CORE
FROM ${CORE} AS stock
COPY host-ca.crt /tmp/host-ca.crt
RUN apt-get update && apt-get install -y --no-install-recommends curl \
    && grep -E -o '^(apache-airflow|celery|duckdb)[^ ]*==[^ ]*' /opt/lab/locks/airflow.txt > /tmp/held.txt \
    && SSL_CERT_FILE=/tmp/host-ca.crt /opt/uv/bin/uv pip install --no-cache --compile-bytecode \
        --python /opt/venv/airflow -r /tmp/held.txt apache-airflow-providers-fab pandas pyarrow
