-- title: Trips per borough
-- kind: bars
-- empty: No months are loaded. Try `make trigger DAG=taxi_monthly MONTH=2024-01`.
SELECT fleet, month, borough, trips FROM monthly_borough ORDER BY fleet DESC, trips DESC
