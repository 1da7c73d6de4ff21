"""DAGs with the mistakes that people make, and sound ones that look suspicious."""

import json
import os
import random
import time
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import psycopg2
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, Variable, task

DATA = Path(os.environ["LAB_DATA_DIR"])
REPLACE = "DELETE FROM subject.sales WHERE day = '{{ ds }}'; INSERT INTO subject.sales VALUES ('{{ ds }}', 5)"
INSERT = "INSERT INTO subject.sales VALUES ('{{ ds }}', 5)"


def subject(name, retries=1, schedule="@daily"):
    return DAG(name, schedule=schedule, start_date=datetime(2024, 1, 1, tzinfo=UTC), default_args={"retries": retries})


def sql(statement, name="write", **options):
    return SQLExecuteQueryOperator(task_id=name, conn_id="warehouse", sql=statement, **options)


def execute(statement, *values):
    with closing(psycopg2.connect(os.environ["AIRFLOW_CONN_WAREHOUSE"])) as db, db, db.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.rowcount


with subject("plain_insert"):
    sql(INSERT)

with subject("counter"):
    sql("UPDATE subject.totals SET total = total + 5")

with subject("wipes_other_days"):
    sql(f"TRUNCATE subject.sales; {INSERT}")

with subject("stamped_duplicates"):
    sql("INSERT INTO subject.events (token) VALUES (gen_random_uuid())")

with subject("appends_to_file"):
    BashOperator(task_id="write", bash_command='echo "{{ ds }} $(date +%N)" >> "$LAB_DATA_DIR/journal.txt"')

with subject("marker_first"):

    @task
    def load(ds=None):
        if execute("INSERT INTO subject.done VALUES (%s) ON CONFLICT DO NOTHING", ds):
            execute("INSERT INTO subject.sales VALUES (%s, 5)", ds)

    load()

with subject("moves_its_input", schedule=None):

    @task
    def take():
        (DATA / "subject/input.txt").rename(DATA / "subject/taken.txt")

    take()

with subject("shared_staging"):

    @task
    def stage(ds=None):
        (DATA / "staged.txt").write_text(ds)
        time.sleep(0.5)

    @task
    def publish(ds=None):
        (DATA / f"out-{ds}.txt").write_text((DATA / "staged.txt").read_text())

    @task
    def tidy():
        (DATA / "staged.txt").write_text("")

    stage() >> publish() >> tidy()

with subject("sound_with_ids_and_times", retries=0):
    sql("""
        CREATE TABLE IF NOT EXISTS subject.batches (id serial, day date, token uuid, at timestamptz DEFAULT now());
        CREATE TABLE IF NOT EXISTS subject.lines (batch integer, day date);
        DELETE FROM subject.batches WHERE day = '{{ ds }}';
        DELETE FROM subject.lines WHERE day = '{{ ds }}';
        WITH batch AS (
            INSERT INTO subject.batches (day, token) VALUES ('{{ ds }}', gen_random_uuid()) RETURNING id, day
        )
        INSERT INTO subject.lines SELECT * FROM batch
    """)

with subject("sound_with_shapes"):

    @task
    def part(number, ds=None):
        record = {"number": number, "id": str(uuid.uuid4()), "from": Variable.get("subject_origin")}
        (DATA / f"part-{ds}-{number}.json").write_text(json.dumps(record))

    @task.branch
    def choose():
        return "shell"

    shell = BashOperator(task_id="shell", bash_command='date +%s%N > "$LAB_DATA_DIR/stamp-{{ ds }}"')
    part.expand(number=[1, 2]) >> choose() >> [shell, EmptyOperator(task_id="other")]

with subject("sound_upsert"):
    # The Variable is read while the file is parsed, the ids are literal, and only a second try sets updated_at.
    sql(
        """
        CREATE TABLE IF NOT EXISTS subject.shops (id serial PRIMARY KEY, name text UNIQUE);
        CREATE TABLE IF NOT EXISTS subject.takings (
            day date PRIMARY KEY, shop integer REFERENCES subject.shops, updated_at timestamptz
        );
        INSERT INTO subject.shops (name) VALUES ('one') ON CONFLICT DO NOTHING;
        INSERT INTO subject.takings VALUES ('{{ ds }}', 1) ON CONFLICT (day) DO UPDATE SET updated_at = now()
    """,
        f"write_{Variable.get('subject_origin', 'unset')}",
    )

with subject("swallows_errors"):

    @task
    def load_quietly(ds=None):
        with suppress(psycopg2.Error):
            execute("DELETE FROM subject.sales WHERE day = %s; INSERT INTO subject.sales VALUES (%s, 5)", ds, ds)

    load_quietly()

with subject("relies_on_search_path"):
    sql("INSERT INTO done VALUES ('{{ ds }}') ON CONFLICT DO NOTHING")

with subject("inserts_no_rows"):
    sql("CREATE TABLE IF NOT EXISTS subject.copy (day date); INSERT INTO subject.copy SELECT day FROM subject.done")

with subject("green_but_failed", retries=0):
    (
        sql(REPLACE)
        >> BashOperator(task_id="load", bash_command="false")
        >> EmptyOperator(task_id="end", trigger_rule="all_done")
    )

with subject("spawns_by_trigger", schedule=None):
    TriggerDagRunOperator(task_id="spawn", trigger_dag_id="counter", logical_date=None)

with subject("spawns_by_asset", schedule=None):
    BashOperator(task_id="announce", bash_command="true", outlets=[Asset("subject")])

with subject("asset_consumer", schedule=[Asset("subject")]):
    sql("UPDATE subject.totals SET total = total + 1")

with subject("declared_log_and_snapshot"):
    sql("INSERT INTO subject.events (token) VALUES (NULL); UPDATE subject.totals SET total = {{ ds_nodash }}")

with subject("writes_elsewhere"):
    BashOperator(task_id="write", bash_command="touch /tmp/elsewhere")

with subject("always_fails", retries=0):
    BashOperator(task_id="write", bash_command="false")

with subject("uses_own_connection", retries=0):
    SQLExecuteQueryOperator(task_id="write", conn_id="my_own", sql=REPLACE)

with subject("random_row_count"):

    @task
    def scatter():
        execute("INSERT INTO subject.sales SELECT '2024-01-01', 1 FROM generate_series(1, %s)", random.randrange(50000))

    scatter()
