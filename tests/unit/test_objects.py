import json
from pathlib import Path

import pytest

from airflow_lab.errors import LabError
from airflow_lab.project import objects
from airflow_lab.project.objects import Objects, Pool, Variable

ASTRO = Path(__file__).parents[1] / "projects" / "astro"


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return objects.read(tmp_path, [name])

    return read


def test_astros_settings_give_all_three_kinds():
    found = objects.read(ASTRO, ["airflow_settings.yaml"])
    assert found.pools == (Pool("shop_api", 2, "The API allows two clients at a time"),)
    assert found.variables == (Variable("raw_bucket", "shop-raw"),)
    assert json.loads(found.connections[0].as_json()) == {"conn_type": "http", "host": "api.shop.test"}
    assert found.connections[1].port == 5432
    assert "not-for-the-lab" not in repr(found)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "airflow:\n",
        "airflow:\n  connections:\n  - conn_id:\n    conn_extra: {a: b}\n  pools:\n  - {pool_name: '', pool_slot: 0}",
        "airflow:\n  connections:\n  - {conn_id: '', conn_port: 0}\n  variables:\n",
    ],
)
def test_blank_entries_are_skipped(read, text):
    assert read("airflow_settings.yaml", text) == Objects()


@pytest.mark.parametrize("written", ["0123", "1.10", "NO", "2024-01-15", "12:30", "1_000", "42", "true"])
def test_yaml_values_stay_as_written(read, written):
    assert read("variables.yaml", f"a: {written}").variables == (Variable("a", written),)


def test_variables_may_be_json_or_have_a_description(read):
    found = read("variables.json", '{"a": {"b": [1]}, "c": {"value": 2, "description": "d"}, "e": "http://x"}')
    assert found.variables == (Variable("a", '{"b": [1]}'), Variable("c", "2", "d"), Variable("e", "http://x"))


@pytest.mark.parametrize(
    "given",
    [
        "postgresql://me:p%40ss@Db:5433/shop?sslmode=require",
        {"uri": "postgres://me:p%40ss@Db:5433/shop?sslmode=require"},
        {"conn_type": "postgres", "host": "Db", "port": "5433", "login": "me", "password": "p@ss", "schema": "shop"}
        | {"extra": '{"sslmode": "require"}', "description": None},
    ],
)
def test_a_connection_may_be_an_address_or_fields(read, given):
    (connection,) = read("connections.json", json.dumps({"shop": given})).connections
    assert json.loads(connection.as_json()) == {
        "conn_type": "postgres",
        "host": "Db",
        "port": 5433,
        "login": "me",
        "password": "p@ss",
        "schema": "shop",
        "extra": {"sslmode": "require"},
    }


def test_content_tells_the_kind_where_the_name_does_not(read):
    assert read("a.json", '\ufeff{"p": {"slots": -1, "include_deferred": true}}').pools == (Pool("p", -1, "", True),)
    assert read("b.yml", "c: {conn_type: http}").connections[0].conn_id == "c"
    assert read("c.json", '{"v": 1}').variables == (Variable("v", "1"),)


def test_astros_fields_may_have_their_common_other_spellings(read):
    found = read(
        "airflow_settings.yaml", "airflow: {variables: [{key: a, value: b}], pools: [{pool_name: p, pool_slots: 2}]}"
    )
    assert found == Objects(variables=(Variable("a", "b"),), pools=(Pool("p", 2),))


def test_a_later_file_wins(read, tmp_path):
    read("pools.json", '{"p": {"slots": 1}}')
    read("more_pools.json", '{"p": {"slots": 2}}')
    assert objects.read(tmp_path, ["pools.json", "more_pools.json"]).pools == (Pool("p", 2),)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pools.json", '{"p": {"slots": 1.5}}', "pool 'p': its slots must be a whole number"),
        ("pools.json", '{"p": {"slots": 1, "include_deferred": "false"}}', "true or false, without quotes"),
        ("pools.json", '{"p": 2}', "must look like"),
        ("pools.json", "[]", "under its name"),
        ("pools.json", '{\n"p": }', "Line 2 of"),
        ("pools.json", "{}".encode("utf-16"), "Save it as UTF-8"),
        ("pools.txt", "{}", r"must be a \.json"),
        ("x.json", '{"a": "postgres://me:hunter2@db/x"}', "put that word in the file's name"),
        ("x.json", '{"a": {"slots": 1}, "b": 2}', "not clear"),
        ("connections.json", '{"c": {"host": "db"}}', "connection 'c': it needs a conn_type"),
        ("connections.json", '{"c": {"conn_type": "ftp", "user": "me"}}', "'user' is not known"),
        ("connections.json", '{"c": "postgres://me:hunter2/x@db"}', "Percent-encode"),
        ("connections.json", '{"c": {"conn_type": "aws", "extra": "hunter2"}}', "its extra must be"),
        ("connections.yaml", "c:\n  password: *hunter2*", "Line 2 of"),
        ("airflow_settings.yaml", "airflow:\n  variables:\n  - name: a", "entry 1 of variables: .* variable_name"),
        ("airflow_settings.yaml", "airflow:\n  pools:\n  - pool_slot: 2", "needs a pool_name"),
        ("airflow_settings.yaml", "airflow:\n  pools: 3", "start with `- pool_name:`"),
        ("airflow_settings.yaml", "connections: []", "indented under `airflow:`"),
    ],
)
def test_mistakes_name_the_file_and_the_fix_but_no_password(read, name, text, message):
    with pytest.raises(LabError, match=message) as caught:
        read(name, text)
    assert name in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(LabError, match=r"Cannot read pools\.json"):
        objects.read(tmp_path, ["pools.json"])
