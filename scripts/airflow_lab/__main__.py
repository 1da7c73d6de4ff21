from airflow_lab.commands.main import main

main()
