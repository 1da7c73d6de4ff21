"""Loads the day's orders from the shop's API, by way of S3, and rebuilds the marts."""

from datetime import datetime

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task
from include import shop


@dag(schedule="@daily", start_date=datetime(2024, 1, 1), default_args={"retries": 2})
def shop_orders():
    @task(pool="shop_api")
    def extract(ds=None):
        return shop.fetch_orders(ds)

    @task
    def load(key, ds=None):
        with PostgresHook(postgres_conn_id=shop.DWH).get_conn() as database, database.cursor() as cursor:
            shop.create_orders(cursor)
            cursor.execute("DELETE FROM orders WHERE day = %s", [ds])
            cursor.executemany(shop.INSERT, shop.order_rows(key, ds))

    load(extract()) >> shop.marts()


shop_orders()
