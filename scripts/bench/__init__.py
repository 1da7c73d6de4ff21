"""Times the lab beside stock Airflow, alternately. docs/speed.md has the method."""
