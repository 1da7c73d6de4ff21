# In a checkout, the tool runs from .venv, which bootstrap.py keeps up to date.
LAB_TOOL = python3 scripts/bootstrap.py tool airflow-lab
DEV = python3 scripts/bootstrap.py dev
LAB_TEST = $(DEV) pytest -m "not slow and not release"

test-unit: ; @$(DEV) pytest tests/unit tests/dags ## The tests that need no Docker
test-full: ; @$(DEV) pytest -m slow ## The slow tests: outages, fresh installs, large inputs
test-release: ; @$(DEV) pytest -m release ## The matrices, for a release: every bundled drill, every upgrade
lint: ; @$(DEV) sh -c 'ruff check && ruff format --check && mypy && PYTHONPATH=plugins lint-imports' ## Ruff, mypy and import rules
bench: ; @$(DEV) python -m bench $(LAB_OPTIONS) ## Time the lab beside stock Airflow [ONLY=] [ROUNDS=] [FORMAT=json]
lock: ; @$(DEV) sh scripts/lock.sh ## Rewrite the lock files

.PHONY: test-unit test-full test-release lint bench lock
