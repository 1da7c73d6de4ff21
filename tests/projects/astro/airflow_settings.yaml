airflow:
  connections:
    - conn_id: shop_api
      conn_type: http
      conn_host: api.shop.test
    - conn_id: postgres_dwh
      conn_type: postgres
      conn_host: dwh.shop.test
      conn_schema: analytics
      conn_login: loader
      conn_password: not-for-the-lab
      conn_port: 5432
  pools:
    - pool_name: shop_api
      pool_slot: 2
      pool_description: The API allows two clients at a time
  variables:
    - variable_name: raw_bucket
      variable_value: shop-raw
    - variable_name:
      variable_value:
