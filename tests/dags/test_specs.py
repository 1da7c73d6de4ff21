import dataclasses
from datetime import timedelta

import pytest

from pipelines.factory import register
from pipelines.specs import BadSpec, DbtModels, FileToTable
from real_data import ROOT

DAG_FILE = str(ROOT / "dags" / "factory_dags.py")
GOOD = {"name": "tolls", "environment": "dev", "columns": {"zone": "integer"}}


def test_one_more_spec_is_one_more_dag_with_names_from_its_environment():
    dev, prod = FileToTable(**GOOD), FileToTable(**GOOD | {"environment": "prod"})
    assert [dag.dag_id for dag in register([dev, prod], DAG_FILE)] == ["tolls", "prod_tolls"]
    assert (dev.schema, prod.schema) == ("public", "prod")
    assert prod.inbox == "{{ var.value.get('prod_tolls_inbox', 'inbox/prod_tolls') }}"


def test_the_load_gets_the_specs_date_format_and_encoding():
    (dag,) = register([FileToTable(**GOOD, date_format="%d/%m/%y", encoding="cp1252")], DAG_FILE)
    assert (dag.get_task("load").date_format, dag.get_task("load").encoding) == ("%d/%m/%y", "cp1252")


def test_specs_are_frozen_and_keyword_only():
    with pytest.raises(dataclasses.FrozenInstanceError):
        FileToTable(**GOOD).name = "other"
    with pytest.raises(TypeError):
        FileToTable("tolls", "dev", {"zone": "integer"})


@pytest.mark.parametrize(
    "change",
    [
        {"environment": "test"},
        {"mode": "upsert"},
        {"columns": {}},
        {"columns": {"zone": "integer); DROP TABLE x; --"}},
        {"retries": -1},
        {"wait": 30},
        {"date_format": "DD/MM/YYYY"},
        {"date_format": "%d/%M/%Y"},
        {"encoding": "ansi-ish"},
        {"encoding": "hex"},
        {"colums": {}},
        {"schedule": "every day"},
        {"post_updates_sql_file": "sql/missing.sql"},
    ],
)
def test_a_bad_spec_names_itself_and_the_field(change):
    with pytest.raises(BadSpec, match=f"FileToTable 'tolls': {next(iter(change))} "):
        register([FileToTable(**GOOD | change)], DAG_FILE)


def test_a_missing_field_and_a_duplicate_are_named():
    with pytest.raises(BadSpec, match="'tolls': columns is required"):
        FileToTable(name="tolls", environment="dev")
    with pytest.raises(BadSpec, match="'tolls': name is used by another spec"):
        register([FileToTable(**GOOD), FileToTable(**GOOD)], DAG_FILE)


def test_post_updates_adds_one_task_to_that_dag_alone():
    plain = DbtModels(name="taxi_marts", environment="dev")
    updated = DbtModels(name="taxi_marts", environment="prod", post_updates_sql_file="sql/analyze_zone_fees.sql")
    with_it, without = register([updated, plain], DAG_FILE)
    assert set(with_it.task_ids) - set(without.task_ids) == {"post_updates"}


def test_the_marts_wait_in_a_group_without_holding_a_slot(bag):
    sensors = list(bag.dags["taxi_marts"].task_group.children["upstream"].children.values())
    assert sorted(sensor.task_type for sensor in sensors) == ["ExternalTaskSensor"] * 2 + ["SqlSensor"] * 2
    assert {(sensor.mode, sensor.timeout) for sensor in sensors} == {("reschedule", timedelta(minutes=5).seconds)}
