# SeaweedFS behind the core image's nginx.
ARG CORE
FROM ${CORE} AS core
COPY . /opt/lab/stand-in
RUN export SSL_CERT_FILE=/opt/lab/stand-in/host-ca.crt HOME=/tmp/build \
    && /opt/uv/bin/uv pip install --quiet --no-cache --require-hashes --python /usr/bin/python3 \
        --target /tmp/build/installer -r /opt/lab/stand-in/requirements.txt \
    && PYTHONPATH=/tmp/build/installer /usr/bin/python3 /opt/lab/stand-in/install.py \
    && rm -rf /tmp/build \
    && install -d -m 1777 /var/lib/s3
