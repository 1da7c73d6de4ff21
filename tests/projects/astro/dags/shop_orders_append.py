"""Like shop_orders, but it only appends, so a second try doubles the day."""

from datetime import datetime

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task
from include import shop


@dag(schedule="@daily", start_date=datetime(2024, 1, 1), default_args={"retries": 2})
def shop_orders_append():
    @task(pool="shop_api")
    def extract(ds=None):
        return shop.fetch_orders(ds)

    @task
    def load(key, ds=None):
        with PostgresHook(postgres_conn_id=shop.DWH).get_conn() as database, database.cursor() as cursor:
            shop.create_orders(cursor)
            cursor.executemany(shop.INSERT, shop.order_rows(key, ds))

    load(extract()) >> shop.marts()


shop_orders_append()
