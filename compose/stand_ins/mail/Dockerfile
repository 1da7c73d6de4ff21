# A mail server that keeps every message and delivers none.
ARG CORE
FROM ${CORE} AS core
COPY . /opt/lab/stand-in
RUN SSL_CERT_FILE=/opt/lab/stand-in/host-ca.crt /opt/uv/bin/uv pip install --quiet --no-cache --compile-bytecode \
        --require-hashes --python /usr/bin/python3 --target /opt/lab/stand-in -r /opt/lab/stand-in/requirements.txt \
    && install -d -m 1777 /var/lib/mail
