# `make X A=b` runs `airflow-lab x --a b`, and `make help` lists the targets. Add your own below.
include $(or $(wildcard .lab/lab.mk),$(shell airflow-lab makefile),$(error Install airflow-lab and activate its environment))
