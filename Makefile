# `make X A=b` runs `airflow-lab x --a b`.
include compose/arguments.mk

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: ; @$(RUN) ## Start, seed, backfill January 2024, check and show the result
up: ; @$(RUN) ## Start the lab [WORKERS=]
down: ; @$(RUN) ## Stop the lab and keep everything
reset: ; @$(RUN) ## Delete what the lab made, after asking [YES=1]
status: ; @$(RUN) ## Services, DAGs, recent runs, faults and alerts
doctor: ; @$(RUN) ## What is wrong with this machine, lab or DAG folder, and the fix
logs: ; @$(RUN) ## Service or task logs [SERVICE=] [DAG= TASK= DATE=]
shell: ; @$(RUN) ## A shell in a worker
airflow: ; @$(RUN) ## Airflow's own CLI: ARGS=
seed: ; @$(RUN) ## Publish trips [FLEET=] [MONTH= | FROM= TO=] [ROWS=] [FILE=] [FORCE=1]
trigger: ; @$(RUN) ## Run once and wait: DAG= [DATE= | MONTH=] [CONF=]
backfill: ; @$(RUN) ## Run a range and wait [DAG=] [FROM= TO= | MONTH=] [CONF=]
clear: ; @$(RUN) ## Run a task and its downstream again: DAG= DATE= [TASK=]
check: ; @$(RUN) ## Assert database state [NAME=]
sql: ; @$(RUN) ## One statement, or psql [Q=] [DB=warehouse|airflow] [FORMAT=csv|json]
schedule: ; @$(RUN) ## Which runs a schedule makes: CRON= START= [UNTIL=] [ZONE=], or DAG=
fail: ; @$(RUN) ## Force a failure: DAG= TASK= [HOW=raise|kill|hang] [WHEN=before|after] [TIMES=]
kill: ; @$(RUN) ## SIGKILL a service: SERVICE=
heal: ; @$(RUN) ## Disarm every fault and bring every service back
drill: ; @$(RUN) ## Crash a DAG on a copy of the lab and compare its data [DAG=] [DATE=] [ONLY=]
debug: ; @$(RUN) ## One process, with breakpoints: DAG= DATE= [TASK=]
test: ; @$(TEST) ## Run the tests, on a disposable lab
# Otherwise the folder of this name would make a slip of the finger pass.
tests: test

-include .lab/tool.mk scripts/contributing.mk
.PHONY: $(shell sed -n 's/^\([a-z-]*\): .*/\1/p' $(MAKEFILE_LIST))
