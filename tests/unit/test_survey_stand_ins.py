"""Stand-ins, with their migrations and buckets."""

from textwrap import dedent

import pytest

from airflow_lab.project import survey

DAG = "from airflow.sdk import DAG\nDAG('a')\n"
METADATA = {"POSTGRES_USER": "airflow", "POSTGRES_PASSWORD": "airflow"}
SHOP = {"POSTGRES_USER": "me", "POSTGRES_PASSWORD": "p@ss", "POSTGRES_DB": "shop"}
AT_SHOP = "postgres://me:p%40ss@db/shop"


@pytest.fixture
def look(tmp_path):
    def look(code="", files=(), environment=(), **services):
        airflow = {"image": "apache/airflow", "environment": dict(environment), "volumes": ["./dags:/opt/airflow/dags"]}
        compose = {"services": {"scheduler": airflow, **services}}
        for name, text in {"dags/a.py": DAG + dedent(code), "compose.yaml": str(compose), **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return survey.look(tmp_path)

    return look


def postgres(environment, **settings):
    return {"image": "postgres:16", "environment": environment, **settings}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("PostgresHook('a')", {"a": "postgres"}),
        ("ID = 'a'\nSQLExecuteQueryOperator.partial(conn_id=ID)", {"a": "postgres"}),
        ("def f(conn_id='a'):\n  PostgresHook(postgres_conn_id=conn_id)", {"a": "postgres"}),
        ("C = {'id': os.getenv('X', 'a')}\nSqlSensor(conn_id=C['id'])", {"a": "postgres"}),
        ("default_args = {'postgres_conn_id': 'a', 'conn_id': 'my_dwh'}", {"a": "postgres", "my_dwh": "postgres"}),
        ("PostgresUserPasswordProfileMapping(conn_id='a')", {"a": "postgres"}),
        ("SqlToS3Operator(sql_conn_id='a', aws_conn_id='b')", {"a": "postgres", "b": "s3"}),
        ("BaseHook.get_connection('minio_conn')", {"minio_conn": "s3"}),
        ("ObjectStoragePath('s3://a@lake/x')", {"a": "s3"}),
        ("ObjectStoragePath('gs://lake/x', conn_id='gcs')", {}),
        ("Asset('s3://lake/x')", {}),
        ("frame.to_parquet(f's3://lake/{ds}')", {"aws_default": "s3"}),
        ("import boto3", {"aws_default": "s3"}),
        ("from airflow.providers.smtp.operators.smtp import EmailOperator as E\nE()", {"smtp_default": "mail"}),
        ("import smtplib\nsmtplib.SMTP('mailhog', 1025)", {"smtp_default": "mail://mailhog:1025"}),
        ("SQLExecuteQueryOperator(conn_id='a')\nMySqlHook('a')", {}),
        ("SQLExecuteQueryOperator(conn_id='snowflake_default')\nHttpHook(http_conn_id='a')", {}),
        ("PostgresHook('warehouse')\nPostgresHook(f'pg_{unknown}')", {}),
        ("H = 'db'\ncreate_engine(f'postgresql+psycopg2://me:p%40ss@{H}:5432/shop')", {"shop": AT_SHOP}),
        (
            "import psycopg2\nC = dict(host='db', user='me', password='p@ss')\npsycopg2.connect(**C, database='shop')",
            {"shop": AT_SHOP},
        ),
        ("connect('host=db dbname=shop user=me password=p@ss')", {"shop": AT_SHOP}),
        ("import pymysql\npymysql.connect(host='db', user='me', password='x', database='shop')", {}),
        ("Asset('postgres://db:5432/shop/public/orders')", {}),
        (
            "client(endpoint_url='http://minio:9000', aws_secret_access_key='s', aws_access_key_id='k')",
            {"aws_default": "s3://k:s@minio:9000"},
        ),
        ("Minio('store:9000', 'k', 's')", {"aws_default": "s3://k:s@store:9000"}),
    ],
)
def test_code_shows_what_to_stand_in_for(look, code, expected):
    assert look(code).keys.get("stand_ins", {}) == expected


def test_constants_come_from_other_files(look):
    files = {"dags/ids.py": "dwh = 'a'", "dags/z.py": "dwh = 'z'"}
    assert look("from ids import dwh\nPostgresHook(dwh)", files).keys["stand_ins"] == {"a": "postgres"}


def test_a_real_host_gets_a_plain_stand_in_and_a_private_password_is_left_out(look):
    found = look(
        "create_engine('postgresql://me:hunter2@db.a.test/x')\nPostgresHook('c')",
        {".env": "AIRFLOW_CONN_A=postgres://me:hunter2@other/x\nPW=hunter2"},
        {"AIRFLOW_CONN_B": "postgres://me:hunter2@10.0.0.1/x", "DB_HOST": "db", "DB_PASSWORD": "${PW}"},
        db=postgres(SHOP | {"POSTGRES_PASSWORD": "${PW}"}),
    )
    assert found.keys["stand_ins"] == {"a": "postgres://me@other/x", "b": "postgres", "c": "postgres://me@db/shop"}
    assert "hunter2" not in str(found)
    assert "connects to db.a.test directly" in str(found.notes)


def test_an_id_from_the_ui_means_the_one_database_that_is_not_airflows(look):
    found = look(
        "PostgresHook('a')",
        {"init/1.sql": "CREATE TABLE a ()", "init/2.sql": "CREATE TABLE b ()"},
        postgres=postgres(METADATA),
        db=postgres(SHOP, volumes=["./init:/docker-entrypoint-initdb.d"]),
    )
    assert found.keys == {"migrations": {"a": "init/*.sql"}, "stand_ins": {"a": AT_SHOP}}


def test_every_spelling_of_a_database_leads_to_the_one_that_code_names(look):
    found = look(
        "create_engine('postgresql://me:p%40ss@shop-db/shop')",
        {".env": "AIRFLOW_CONN_B=postgres://me:hunter2@db/shop"},
        {"AIRFLOW_CONN_A": "postgres://me:p%40ss@host.docker.internal:5433/shop"},
        db=postgres(SHOP, container_name="shop-db", ports=["5433:5432"]),
    )
    assert found.keys == {"stand_ins": dict.fromkeys("ab", "postgres://me:p%40ss@shop-db/shop")}


def test_init_scripts_give_further_databases(look):
    script = "CREATE USER me WITH PASSWORD 'p@ss'; CREATE DATABASE shop OWNER me;\n\\c shop\nCREATE TABLE a ();"
    found = look(
        "PostgresHook('a')",
        {"init.sql": script},
        db=postgres(METADATA, volumes=["./init.sql:/docker-entrypoint-initdb.d/init.sql"]),
    )
    assert found.keys == {"stand_ins": {"a": AT_SHOP}}
    assert "init.sql is not run" in str(found.notes)


def test_variables_that_lead_to_a_stand_in_are_kept(look):
    variables = {"DB_HOST": "db", "DB_USER": "me", "DB_PASSWORD": "p@ss", "DB_NAME": "shop"}
    sample = "".join(f"{name}={value}\n" for name, value in variables.items()) + "API_KEY=change-me"
    found = look(
        "os.getenv('URL', 'postgresql://a:b@unused/c')",
        {".env.example": sample},
        {"URL": "postgresql://me:p%40ss@db/shop"},
        db=postgres(SHOP),
    )
    assert found.keys == {"env": variables | {"URL": "postgresql://me:p%40ss@db/shop"}, "stand_ins": {"shop": AT_SHOP}}


def test_minio_mail_and_other_services(look):
    found = look(
        "S3Hook('lake').load_string('', 'k', bucket_name='gold')\nGCSHook().upload(object_name='x')",
        minio={"image": "quay.io/minio/minio:1", "environment": ["MINIO_ROOT_USER=k", "MINIO_ROOT_PASSWORD=s"]},
        buckets={"image": "minio/mc", "entrypoint": "sh -c 'mc mb -p local/raw local/clean; exit 0'"},
        mail={"image": "axllent/mailpit"},
        spark={"image": "apache/spark"},
    )
    assert found.keys == {
        "buckets": ["clean", "gold", "raw"],
        "stand_ins": {"lake": "s3://k:s@minio:9000", "smtp_default": "mail://mail:1025"},
    }
    assert "services have no stand-in: spark." in str(found.notes)


def test_connections_that_a_script_adds(look):
    script = """
        airflow connections add 'a' --conn-type postgres --conn-host db \\
            --conn-login me --conn-password 'p@ss' --conn-schema=shop || true
        airflow connections add b --conn-uri mysql://db/shop
    """
    found = look("SQLExecuteQueryOperator(conn_id='b')", {"setup.sh": script})
    assert found.keys == {"stand_ins": {"a": AT_SHOP}}
    assert "connections have no stand-in: b." in str(found.notes)


def test_a_dbt_profile_names_a_database(look):
    output = "{type: postgres, host: \"{{ env_var('H', 'db') }}\", user: me, pass: p@ss, dbname: shop}"
    found = look(
        "BashOperator(bash_command='dbt build')", {"dags/dbt/profiles.yml": f"p: {{outputs: {{dev: {output}}}}}"}
    )
    assert found.keys == {"dbt": True, "stand_ins": {"shop": AT_SHOP}}


@pytest.mark.parametrize(("conn_id", "kind"), [("a", "s3"), ("my_db", None), ("sales_db", "postgres"), ("x", None)])
def test_the_kind_of_one_id(look, tmp_path, conn_id, kind):
    look("S3Hook('a')\nMySqlHook('my_db')")
    assert survey.stand_in_kind(conn_id, [tmp_path / "dags"]) == kind


def test_of_two_databases_with_one_name_the_second_is_the_warehouse(look):
    found = look("PostgresHook('source')\nPostgresHook('target')", source=postgres(SHOP), target=postgres(SHOP))
    assert found.keys["stand_ins"] == {"source": "postgres://me:p%40ss@source/shop", "target": "postgres"}
