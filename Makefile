# `make X A=b` runs `airflow-lab x --a b`, and `make help` lists the targets.
include compose/lab.mk scripts/contributing.mk
