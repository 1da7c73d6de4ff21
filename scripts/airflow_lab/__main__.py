from airflow_lab.cli.main import main

main()
