# Adds dbt. It pins libraries that Airflow also needs, so it gets an environment of its own.
set -eu
uv venv --quiet --python /usr/bin/python3 /opt/venv/dbt
uv pip install --quiet --compile-bytecode --require-hashes --python /opt/venv/dbt -r locks/dbt.txt
ln -s /opt/venv/dbt/bin/dbt /usr/local/bin/dbt
# Where Astro's and Cosmos's docs put it.
ln -s /opt/venv/dbt /opt/airflow/dbt_venv
