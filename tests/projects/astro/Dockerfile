FROM astrocrpublic.azurecr.io/runtime:3.4-1

RUN python -m venv dbt_venv && source dbt_venv/bin/activate && \
    pip install --no-cache-dir dbt-postgres && deactivate
