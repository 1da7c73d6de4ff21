import asyncio
import time
from unittest.mock import MagicMock

import pytest
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskDeferred

from inbox import folder
from inbox.columns import Column
from inbox.readers import read_csv
from inbox.tables import Table
from pipelines import operators
from pipelines.sensors import InboxSensor
from pipelines.triggers import InboxTrigger


@pytest.fixture
def cursor(monkeypatch):
    """Stands in for the warehouse behind the hook, and keeps what was sent with COPY."""
    hook = MagicMock()
    monkeypatch.setattr(operators, "WarehouseHook", hook)
    connection = hook().connect().__enter__()
    connection.__exit__.return_value = connection.cursor().__exit__.return_value = False
    fake = connection.cursor().__enter__()
    fake.rowcount, fake.copied = 1, []
    fake.copy_expert.side_effect = lambda _, rows, size: fake.copied.append(rows.read())
    return fake


def load(data, may_create=True, kind="integer", **options):
    table = Table("public", "t", [Column.declare("n", kind)], replace=False, may_create=may_create)
    files = folder.scan(data, "*.csv")
    operator = operators.LoadFilesOperator(
        task_id="load", folder=".", files=files, table=table, reader=read_csv, max_file_bytes=20, **options
    )
    return {result["file"]["name"]: result["reason"] for result in operator.execute({})}


def first_event(trigger):
    return asyncio.run(anext(trigger.run())).payload


def test_bad_and_oversized_files_do_not_block_the_good_one(data, cursor):
    for name, content in {"a.csv": "n\nx\n", "b.csv": "n\n" + "1\n" * 20, "c.csv": "N\n1\n2\n"}.items():
        (data / name).write_text(content)
    reasons = load(data)
    assert reasons["a.csv"] == "line 2: n is 'x', and must be a whole number."
    assert "over the limit" in reasons["b.csv"]
    assert reasons["c.csv"] is None
    assert cursor.copied == [b"1\n2\n"]


def test_files_are_read_with_the_declared_date_format_and_encoding(data, cursor):
    (data / "a.csv").write_text("n\n1·2·24\n", encoding="cp1252")
    assert load(data, kind="date", date_format="%d·%m·%y", encoding="cp1252") == {"a.csv": None}
    assert cursor.copied == [b"2024-02-01\n"]


def test_a_missing_table_that_may_not_be_created_fails_the_task_not_the_file(data, cursor):
    (data / "a.csv").write_text("n\n1\n")
    cursor.rowcount = 0
    with pytest.raises(AirflowFailException, match="does not exist"):
        load(data, may_create=False)


def test_the_sensor_defers_and_its_trigger_hands_over_the_files(data):
    sensor = InboxSensor(task_id="wait", folder="inbox", pattern="*.csv", wait_seconds=60, quiet_seconds=0)
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute({})
    (data / "inbox" / "a.csv").write_text("n\n")
    path, arguments = deferred.value.trigger.serialize()
    assert path == f"{InboxTrigger.__module__}.InboxTrigger"
    files = sensor.execute_complete({}, first_event(InboxTrigger(**arguments)))
    assert [file["name"] for file in files] == ["a.csv"]
    assert sensor.execute({}) == files


def test_the_sensor_skips_when_nothing_arrives_in_time(data):
    event = first_event(InboxTrigger(str(data), "*.csv", 0, 10, until=time.time()))
    with pytest.raises(AirflowSkipException):
        InboxSensor(task_id="wait", folder=".", pattern="*.csv", wait_seconds=1).execute_complete({}, event)
