import json
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_lab.cluster.stand_ins import mail
from airflow_lab.cluster.stand_ins.building import image_names
from airflow_lab.cluster.stand_ins.file_names import file_names
from airflow_lab.cluster.stand_ins.objects import Objects
from airflow_lab.cluster.stand_ins.plan import make_plan
from airflow_lab.errors import LabError
from airflow_lab.project.config import Config
from airflow_lab.project.stand_ins import S3, Address, Postgres, Smtp, Warehouse, check_buckets, check_together, parse


def plan_for(buckets=(), **texts):
    return make_plan(
        {name: parse(text) for name, text in texts.items()},
        buckets,
        Config(stand_ins=texts, buckets=list(buckets)).stand_in_services,
        password=lambda purpose: f"secret of {purpose}",
        warehouse_url="postgresql://the-warehouse",
        user="1000:1000",
        host_port={"databases": 1, "s3": 2, "mail": 3}.__getitem__,
    )


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("postgres", Warehouse()),
        ("postgres://root:pw@pg/taxi", Postgres(Address("pg", 5432), "taxi", "root", "pw")),
        ("postgresql://root:p%2F@ss@my_db:5433", Postgres(Address("my_db", 5433), "root", "root", "p/@ss")),
        ("postgresql+psycopg2://root@pg/", Postgres(Address("pg", 5432), "root", "root", "")),
        ("s3", S3()),
        ("s3://minio:9000", S3(Address("minio", 9000))),
        ("s3://key:secret@s3:4566/", S3(Address("s3", 4566), "key", "secret")),
        ("mail", Smtp()),
        ("mail://smtp.example.com", Smtp(Address("smtp.example.com", 25))),
    ],
)
def test_a_declaration_is_read(text, meaning):
    assert parse(text) == meaning


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is not a stand-in"),
        ("smtp", '"mail" or "mail://host:587"'),
        ("mysql://root:pw@db", "is not a stand-in"),
        ("postgres://db/taxi", "needs a login"),
        ("postgres://root:p/w@db", "%2F"),
        ("postgres://root:pw@db:port", "a port from"),
        ("postgres://root:pw@db:0", "a port from"),
        ("postgres://root:pw@db/taxi?sslmode=require", "no options"),
        ("postgres://root:pw@localhost/taxi", "worker's own container"),
        ("postgres://root:pw@127.0.0.1/taxi", "is none"),
        ("postgres://root:pw@[::1]/taxi", "is none"),
        ("postgres://root:pw@lab-postgres/airflow", "belongs to another"),
        ("postgres://airflow_lab:pw@db/taxi", "reserved"),
        ("postgres://root:pw@db/template1", "reserved"),
        (f"postgres://root:pw@db/{'é' * 32}", "63 bytes"),
        ("s3://postgres:9000", "belongs to another"),
        ("s3://minio:9000/raw", "`buckets`"),
        ("s3://minio:443", "HTTPS"),
        ("s3://minio:21000", "for itself"),
        ("mail://me:pw@smtp:25", "any login"),
    ],
)
def test_a_wrong_declaration_is_refused_with_the_reason(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse(text)


@pytest.mark.parametrize(
    ("texts", "complaint"),
    [
        ({"a": "postgres://u:p@source/data", "b": "postgres://u:p@target/data"}, "each have a database 'data'"),
        ({"a": "postgres://u:p@box/data", "b": "s3://box:9000"}, "cannot share the host name box"),
        ({"dwh": "postgres", "DWH": "s3"}, "one connection id"),
        ({"a=b": "postgres"}, "not a connection id"),
    ],
)
def test_declarations_that_clash_are_refused(texts, complaint):
    with pytest.raises(ValueError, match=complaint):
        check_together({name: parse(text) for name, text in texts.items()})


@pytest.mark.parametrize("name", ["ab", "Raw", "raw_data", "a..b", "10.0.0.1", "s3://raw", "raw-"])
def test_a_bucket_has_a_name_that_s3_takes(name):
    check_buckets(["raw", "my.bucket-1"])
    with pytest.raises(ValueError, match="not a bucket's name"):
        check_buckets([name])


def test_the_warehouse_under_another_id_starts_nothing():
    plan = plan_for(dwh="postgres")
    assert plan.environment() == {"AIRFLOW_CONN_DWH": "postgresql://the-warehouse"}
    assert not any((plan.services, plan.volumes, plan.hosts, plan.airflow_service, plan.requirements))


def test_buckets_alone_start_s3():
    plan = plan_for(["raw"])
    assert [*plan.services] == [*plan.volumes] == [*plan.ports] == ["s3"]
    assert plan.environment()["AWS_ENDPOINT_URL"] == "http://s3:9000"
    assert (plan.objects.port, plan.databases, plan.mail) == (2, None, None)


def test_the_name_postgres_is_a_link_and_other_names_are_aliases():
    plan = plan_for(a="postgres://u:p@postgres/a", b="postgres://u:p@pg:5433/b")
    assert plan.hosts == {"databases": "databases", "postgres": "databases", "pg": "databases"}
    assert plan.airflow_service == {"links": ["databases:postgres"]}
    assert plan.services["databases"]["networks"] == {"default": {"aliases": ["pg"]}}
    assert plan.environment()["AIRFLOW_CONN_B"] == "postgresql://u:p@databases:5432/b"


def test_a_real_id_is_left_out_with_whatever_would_redirect_it():
    environment = plan_for(lake="s3", copy="s3://key:secret@minio:9000", alerts="mail").environment(real=["lake"])
    assert not [name for name in environment if name.startswith("AWS_") or name == "AIRFLOW_CONN_LAKE"]
    assert json.loads(environment["AIRFLOW_CONN_COPY"])["login"] == "key"
    assert environment["AIRFLOW_CONN_SMTP_DEFAULT"] == environment["AIRFLOW_CONN_ALERTS"]


def test_the_hosts_secrets_reach_neither_tasks_nor_tracebacks():
    plan = plan_for(a="postgres://u:p@pg/a", b="s3", c="mail")
    assert "secret of" not in f"{plan!r} {plan.environment()}"


def test_an_image_changes_with_its_own_files_and_the_core(tmp_path):
    for service in ("s3", "mail"):
        (tmp_path / service).mkdir()
        (tmp_path / service / "Dockerfile").write_text("one")
    before = image_names(tmp_path, "core:1", ["s3", "mail"])
    (tmp_path / "s3/Dockerfile").write_text("two")
    after = image_names(tmp_path, "core:1", ["s3", "mail"])
    assert after["s3"] != before["s3"]
    assert after["mail"] == before["mail"] != image_names(tmp_path, "core:2", ["mail"])["mail"]


def test_an_ordinary_key_is_its_own_file_name():
    keys = ["day=2024-01-01/part 0.parquet", "é/.hidden", "a/b"]
    assert file_names(keys) == {key: key for key in keys}


PIECES = ["a", "A", ".", "..", "/", "/", "%", "%25", "\\", "\0", "é", "e\u0301", "x" * 250]


@given(st.sets(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), max_size=12))
def test_any_keys_get_files_of_their_own_inside_the_folder(keys):
    paths = [path.lower() for path in file_names(keys).values()]
    assert len(set(paths)) == len(keys)
    for path in paths:
        assert all(name not in ("", ".", "..") and len(name.encode()) <= 255 for name in path.split("/"))
        assert "\0" not in path
        assert not set(map(str, PurePosixPath(path).parents)) & set(paths)


@pytest.mark.parametrize(
    ("url", "complaint"),
    [("raw/key", "s3://bucket/key"), ("s3://raw", "names no object"), ("s3://raw/../key", "under another key")],
)
def test_a_wrong_address_is_refused_before_any_request(host, url, complaint):
    with pytest.raises(LabError, match=complaint):
        Objects(int(host.url.rpartition(":")[2]), "secret").put(b"", url)


def test_mail_in_an_unknown_character_set_is_still_read():
    content = b"Subject: =?utf-8?q?Gr=C3=B6=C3=9Fe?=\r\nContent-Type: text/plain; charset=nonsense\r\n\r\nhi\r\n"
    assert mail.read("a", ["b"], content) == mail.Message("a", ("b",), "Größe", "hi\n", "", ())
