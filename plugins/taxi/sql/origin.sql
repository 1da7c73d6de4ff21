SELECT if(count(*) > 0, 'synthetic', 'real') FROM parquet_kv_metadata(?) WHERE key = 'airflow_lab_synthetic'
