# Hands make's command-line variables to the tool. Each value travels in the environment, unexpanded,
# so quotes and $ stay text; variables that were merely in the environment are not passed.
GIVEN := $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))
$(foreach name,$(GIVEN),$(eval export make_$(name) := $$(value $(name))))
$(foreach name,$(GIVEN),$(eval override undefine $(name)))
MAKEOVERRIDES :=
OPTIONS := $(foreach name,$(GIVEN),"--$(name)=$$make_$(name)")

TOOL = airflow-lab
RUN = $(TOOL) $@ $(OPTIONS)
TEST = $(RUN)
