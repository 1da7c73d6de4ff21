"""What the order pipelines share."""

import io
import os
from pathlib import Path

import pandas as pd
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import Variable
from cosmos import DbtTaskGroup, ExecutionConfig, LoadMode, ProfileConfig, ProjectConfig, RenderConfig
from cosmos.profiles import PostgresUserPasswordProfileMapping

DWH = "postgres_dwh"
INCLUDE = Path("/usr/local/airflow/include")
INSERT = "INSERT INTO orders VALUES (%s, %s, %s, %s)"


def fetch_orders(day):
    reply = HttpHook(method="GET", http_conn_id="shop_api").run("/v1/orders.json")
    key = f"orders/{day}.json"
    S3Hook().load_string(reply.text, key, bucket_name=Variable.get("raw_bucket"), replace=True)
    return key


def order_rows(key, day):
    orders = pd.read_json(io.StringIO(S3Hook().read_key(key, bucket_name=Variable.get("raw_bucket"))))
    orders["cents"] = orders.quantity * orders.unit_cents
    return [(day, order.order_id, order.item, order.cents) for order in orders.itertuples()]


def create_orders(cursor):
    cursor.execute((INCLUDE / "sql/create_orders.sql").read_text())


def marts():
    return DbtTaskGroup(
        group_id="marts",
        project_config=ProjectConfig(INCLUDE / "dbt/shop"),
        profile_config=ProfileConfig(
            profile_name="shop",
            target_name="prod",
            profile_mapping=PostgresUserPasswordProfileMapping(conn_id=DWH, profile_args={"schema": "public"}),
        ),
        execution_config=ExecutionConfig(dbt_executable_path=f"{os.environ['AIRFLOW_HOME']}/dbt_venv/bin/dbt"),
        # Reading the models' files is much quicker than starting dbt to list them.
        render_config=RenderConfig(load_method=LoadMode.CUSTOM),
    )
