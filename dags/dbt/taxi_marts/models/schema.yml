sources:
  - name: warehouse
    schema: public
    tables:
      - name: daily_zone

models:
  - name: daily_totals
    description: Trips and fares for each fleet and day.
    columns:
      - name: fleet
        data_tests:
          - accepted_values:
              arguments:
                values: [yellow, green]
  - name: busiest_zones
    description: The five zones with the most pickups, for each fleet and day.
    columns:
      - name: zone
        data_tests: [not_null]
