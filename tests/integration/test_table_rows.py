from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airflow_lab.drills.checker import comparison, rules
from airflow_lab.stores import table_rows
from airflow_lab.stores.contents import Scratch

RESET = "DROP SCHEMA IF EXISTS public, sales, lab_drill CASCADE; CREATE SCHEMA public"


@pytest.fixture(scope="module")
def database(lab):
    warehouse = lab.cluster.superuser("warehouse")
    warehouse.rows("CREATE DATABASE table_rows TEMPLATE template0")
    yield replace(warehouse, name="table_rows")
    warehouse.rows("DROP DATABASE table_rows WITH (FORCE)")


@pytest.fixture
def scratch(tmp_path):
    with closing(Scratch(tmp_path)) as scratch:
        yield scratch


@pytest.fixture
def learn(database, scratch):
    """Learns from two runs of some SQL, and gives a function that judges a run of other SQL."""

    def run(sql):
        started = datetime.now(UTC)
        database.rows(f"{RESET}; {sql}")
        return rules.State(table_rows.read(scratch, database), started, datetime.now(UTC))

    def learn(first, second=None):
        clean = [run(first), run(second or first)]
        learnt = rules.learn(scratch, {}, clean, [])
        assert not learnt.unsteady
        return lambda sql: [one.name for one in comparison.compare(scratch, learnt, clean[0], run(sql))]

    return learn


def test_tables_and_views_of_every_schema_but_the_labs_are_named(database, scratch):
    database.rows(f"""
        {RESET}; CREATE SCHEMA sales; CREATE SCHEMA lab_drill; CREATE TABLE lab_drill.own ();
        CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES; CREATE TABLE sales."Odd name" (a text);
        CREATE VIEW one AS SELECT 1
    """)
    counts = {name: item.rows.count for name, item in table_rows.read(scratch, database, "db:").items()}
    assert counts == {"db:bare": 1, "db:one": 1, "db:sales.Odd name": 0}


@pytest.mark.parametrize(
    ("clean", "same", "damaged"),
    [
        ("5000000000.001::numeric(20,8)", "5000000000.001::numeric(20,8)", "5000000000.002::numeric(20,8)"),
        ("0.6::float8", "0.1::float8 + 0.2::float8 + 0.3::float8", "0.6000001::float8"),
        ("'NaN'::float8", "'NaN'::float8", "'Infinity'::float8"),
        ("NULL::text", "NULL::text", "''::text"),
        ("E'a\\r\\n\"b'", "E'a\\r\\n\"b'", "E'a\\n\"b'"),
        ("jsonb_build_object('at', now(), 'n', 1)",) * 2 + ("jsonb_build_object('at', now(), 'n', 2)",),
        ("repeat('x', 30000000)::bytea",) * 2 + ("(repeat('x', 29999999) || 'y')::bytea",),
    ],
)
def test_a_value_is_compared_as_its_type_demands(learn, clean, same, damaged):
    table = "CREATE TABLE t AS SELECT {} AS value".format
    judge = learn(table(clean))
    assert judge(table(same)) == []
    assert judge(table(damaged)) == ["t"]


def test_a_serial_id_may_differ_but_a_foreign_key_must_lead_to_the_same_row(learn):
    def load(first_id, shop):
        return f"""
            CREATE TABLE shops (id serial PRIMARY KEY, name text, at timestamptz DEFAULT now());
            CREATE TABLE takings (shop integer REFERENCES shops, amount integer);
            SELECT setval('shops_id_seq', {first_id});
            INSERT INTO shops (name) VALUES ('north'), ('south');
            INSERT INTO takings VALUES ((SELECT id FROM shops WHERE name = '{shop}'), 5)
        """

    judge = learn(load(1, "north"))
    assert judge(load(7, "north")) == []
    assert judge(load(7, "south")) == ["takings"]
    assert judge(load(7, "nowhere")) == ["takings"]


def test_a_column_derived_from_a_shifted_sequence_may_differ(learn):
    table = "CREATE TABLE lines AS SELECT {} + n AS batch, n % 2 AS kind FROM generate_series(1, {}) n".format
    judge = learn(table(0, 3000), table(1000, 3000))
    assert judge(table(3000, 3000)) == []
    assert judge(table(3000, 3001)) == ["lines"]
