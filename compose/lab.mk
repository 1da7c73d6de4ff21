# The lab's make targets: `make X A=b` runs `airflow-lab x --a b`.

# Each value on make's command line travels in the environment, unexpanded, so that quotes and $ stay text.
# Variables that were merely in the environment are not passed.
LAB_GIVEN := $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))
$(foreach name,$(LAB_GIVEN),$(eval export make_$(name) := $$(value $(name))))
$(foreach name,$(LAB_GIVEN),$(eval unexport $(name)))
MAKEOVERRIDES :=
LAB_OPTIONS := $(foreach name,$(LAB_GIVEN),"--$(name)=$$make_$(name)")

LAB_TOOL = airflow-lab
LAB_RUN = AIRFLOW_LAB_THROUGH_MAKE=1 $(LAB_TOOL) $@ $(LAB_OPTIONS)
LAB_TEST = $(LAB_RUN)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: ; @$(LAB_RUN) ## Start the lab and run its example, if it has one
up: ; @$(LAB_RUN) ## Start the lab [WORKERS=]
down: ; @$(LAB_RUN) ## Stop the lab and keep everything
reset: ; @$(LAB_RUN) ## Delete what the lab made, after asking [YES=1]
status: ; @$(LAB_RUN) ## Services, DAGs, recent runs, faults and alerts
doctor: ; @$(LAB_RUN) ## What is wrong with this machine, lab or DAG folder, and the fix
logs: ; @$(LAB_RUN) ## Service or task logs [SERVICE=] [DAG= TASK= DATE=]
shell: ; @$(LAB_RUN) ## A shell in a worker
airflow: ; @$(LAB_RUN) ## Airflow's own CLI: ARGS=
seed: ; @$(LAB_RUN) ## Publish the example's input [FLEET=] [MONTH= | FROM= TO=] [ROWS=] [FILE=] [FORCE=1]
trigger: ; @$(LAB_RUN) ## Run once and wait: DAG= [DATE= | MONTH=] [CONF=]
backfill: ; @$(LAB_RUN) ## Run a range and wait [DAG=] [FROM= TO= | MONTH=] [CONF=]
clear: ; @$(LAB_RUN) ## Run a task and its downstream again: DAG= DATE= [TASK=]
check: ; @$(LAB_RUN) ## Assert database state [NAME=]
sql: ; @$(LAB_RUN) ## One statement, or psql [Q=] [DB=] [FORMAT=csv|json]
s3: ; @$(LAB_RUN) ## List, put or get the S3 stand-in's objects [URL=] [PUT= | GET=]
mail: ; @$(LAB_RUN) ## The messages that the mail stand-in has caught
schedule: ; @$(LAB_RUN) ## Which runs a schedule makes: CRON= START= [UNTIL=] [ZONE=], or DAG=
fail: ; @$(LAB_RUN) ## Force a failure: DAG= TASK= [HOW=raise|kill|hang] [WHEN=before|after] [TIMES=]
kill: ; @$(LAB_RUN) ## SIGKILL a service: SERVICE=
heal: ; @$(LAB_RUN) ## Disarm every fault and bring every service back
drill: ; @$(LAB_RUN) ## Crash a DAG in a sandbox and compare its data [DAG=] [DATE=] [ONLY=] [RECORD=1]
debug: ; @$(LAB_RUN) ## One process, with breakpoints: DAG= DATE= [TASK=] [LISTEN=5678]
test: ; @$(LAB_TEST) ## Run the tests, in a sandbox
pytest: ; @$(LAB_RUN) ## Run the tests that import Airflow, in the image, with no cluster [ARGS=]
venv: ; @$(LAB_RUN) ## Make .lab/venv with the lab's packages, for your editor
# Otherwise the folder of this name would make a slip of the finger pass.
tests: test

.PHONY: $(shell sed -n 's/^\([a-z0-9-]*\): .*/\1/p' $(lastword $(MAKEFILE_LIST)))
