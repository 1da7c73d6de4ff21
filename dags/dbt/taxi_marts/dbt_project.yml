name: taxi_marts
profile: warehouse
models:
  taxi_marts:
    +materialized: table
