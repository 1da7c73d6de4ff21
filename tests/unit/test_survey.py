"""Layouts, packages and variables."""

from pathlib import Path
from textwrap import dedent

import pytest

from airflow_lab.project import survey

PROJECTS = Path(__file__).parents[1] / "projects"
DAG = "from airflow.sdk import DAG\nDAG('a')\n"


@pytest.fixture
def look(tmp_path):
    def look(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        return survey.look(tmp_path)

    return look


def airflow(**settings):
    return str({"services": {"scheduler": {"image": "apache/airflow:3.4.1", **settings}}})


def says(findings, *phrases):
    return all(any(phrase in note for note in findings.notes) for phrase in phrases)


def test_an_astro_project():
    assert survey.look(PROJECTS / "astro").keys == {
        "folders": ["include"],
        "requirements": "requirements.txt",
        "dbt": True,
        "objects": ["airflow_settings.yaml"],
        "buckets": ["shop-raw"],
        "stand_ins": {"aws_default": "s3", "postgres_dwh": "postgres"},
    }


def test_a_project_with_airflows_compose_file():
    assert survey.look(PROJECTS / "compose_layout").keys == {
        "folders": ["sql"],
        "migrations": {"city_rides": "sql/init/01_rides.sql"},
        "env": {"RIDES_URL": "http://files.rides.test"},
        "stand_ins": {
            "reports": "postgres://reporter:reporter@reports-db/reports",
            "city_rides": "postgres://root:root@pgdatabase/city_rides",
        },
    }


def test_a_project_that_writes_only_to_s3():
    assert survey.look(PROJECTS / "s3_only").keys == {
        "requirements": "requirements/requirements.txt",
        "queues": ["meters"],
        "buckets": ["meter-lake"],
        "stand_ins": {"aws_default": "s3", "lake": "s3"},
    }


def test_environments_and_tests_hold_no_dags(look, tmp_path):
    hidden = {f"{folder}/dags/a.py": DAG for folder in ("env", ".git", "node_modules", "tests")}
    assert look(hidden | {"env/pyvenv.cfg": ""}).keys == {}
    assert not survey.has_dags(tmp_path)


def test_dags_at_the_top_are_to_be_moved(look, tmp_path):
    found = look({"a.py": DAG})
    assert found.keys == {}
    assert says(found, "Move them to dags/")
    assert survey.has_dags(tmp_path)


def test_a_home_in_a_subfolder_brings_what_its_dags_import(look):
    found = look(
        {
            "airflow/dags/a.py": DAG + "import etl.load",
            "airflow/plugins/p.py": "",
            "airflow/include/a.sql": "",
            "airflow/requirements.txt": "polars",
            "etl/load.py": "from shared_code import x",
            "shared_code/x.py": "",
            "website/app.py": "",
        }
    )
    assert found.keys == {
        "dags": "airflow/dags",
        "plugins": "airflow/plugins",
        "folders": ["airflow/include:/opt/airflow/include", "etl", "shared_code"],
        "requirements": "airflow/requirements.txt",
    }


def test_mounts_are_taken_over_only_from_inside_the_project(look):
    mounts = [
        "../pipelines:/opt/airflow/dags",
        "../pipelines/sql:/opt/airflow/dags/sql",
        "../data:/opt/airflow/data",
        "../events:/data:ro",
        {"type": "bind", "source": "../src", "target": "/usr/local/airflow/src"},
        "../key.json:/key.json",
        "../../other:/other",
        "~/.aws:/home/airflow/.aws",
        "/var/run/docker.sock:/var/run/docker.sock",
        "cache:/cache",
    ]
    found = look({"pipelines/a.py": DAG, "docker/compose.yaml": airflow(volumes=mounts)})
    assert found.keys == {"dags": "pipelines", "folders": ["events:/data", "src"]}
    assert says(found, "single file key.json", "../../other is outside", "~/.aws is outside", "socket", "at /cache")


def test_a_mount_of_the_whole_project_becomes_its_folders(look):
    found = look({"dags/a.py": DAG, "src/b.py": "", "compose.yaml": airflow(volumes=[".:/opt/airflow"])})
    assert found.keys == {"folders": ["src"]}


def test_an_examples_compose_file_does_not_move_the_dags(look):
    other = {"examples/a/dags/b.py": DAG, "examples/a/compose.yaml": airflow(volumes=["./dags:/opt/airflow/dags"])}
    found = look({"dags/a.py": DAG} | other)
    assert found.keys == {}
    assert says(found, "left out: examples/a/dags/")


def test_a_dockerfile_gives_packages_and_names_the_other_steps(look):
    steps = """
        FROM apache/airflow:3.4.1
        ARG VERSION=1.2
        ENV PYTHONPATH="${PYTHONPATH}:/opt/airflow:/opt/airflow/src" PATH=/x:$PATH
        RUN apt-get update \\
            # For reports
            && apt-get install -y --no-install-recommends unzip libpq-dev=1.0 && rm -rf /var/lib/apt/lists/*
        COPY deps/prod.txt /tmp/r.txt
        COPY --chown=airflow:0 src/ /opt/airflow/src/
        RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" -r /tmp/r.txt 'polars>=1' x==$VERSION
        RUN curl -H "Token: hunter2" https://a.test | sh
        RUN <<EOF
        env A=b
        EOF
    """
    imports = "from airflow.providers.apache.kafka.hooks import a\nimport airflow.providers.ssh, airflow.providers.http"
    found = look(
        {
            "dags/a.py": DAG + imports,
            "Dockerfile": steps,
            "deps/prod.txt": "apache_airflow_providers_ssh>=1",
            "src/a.py": "",
            "compose.yaml": airflow(build=".", environment={"_PIP_ADDITIONAL_REQUIREMENTS": "${MORE:- faker lxml}"}),
        }
    )
    assert found.keys == {
        "folders": ["src"],
        "requirements": [
            "-r deps/prod.txt",
            "polars>=1",
            "x==1.2",
            "faker",
            "lxml",
            "apache-airflow-providers-apache-kafka",
        ],
        "packages": ["unzip", "libpq-dev"],
        "env": {"PYTHONPATH": "/opt/airflow/src"},
    }
    assert says(found, "cannot be taken over: curl")
    assert "hunter2" not in str(found)


def test_env_holds_neither_secrets_nor_wiring(look):
    environment = {
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__API__BASE_URL": "http://a/b",
        "AIRFLOW__CORE__DEFAULT_TIMEZONE": "Europe/Oslo",
        "AIRFLOW_CONN_API": "http://api.a.test",
        "AIRFLOW_CONN_SHOP": "mysql://me:hunter2@db.a.test/shop",
        "AIRFLOW_VAR_LIMIT": 10,
        "API_KEY": "hunter2",
        "INNOCENT": "${MINE}",
        "SERVER": "${DB_HOST}",
    }
    found = look(
        {
            "dags/a.py": DAG,
            ".env": "MINE=hunter2\nDB_HOST=prod.a.test",
            "compose.yaml": airflow(environment=environment),
        }
    )
    assert found.keys == {
        "env": {
            "AIRFLOW__CORE__DEFAULT_TIMEZONE": "Europe/Oslo",
            "AIRFLOW_CONN_API": "http://api.a.test",
            "AIRFLOW_VAR_LIMIT": "10",
        }
    }
    assert says(found, "API_KEY, INNOCENT, SERVER")
    assert "hunter2" not in str(found)


def test_a_lab_from_version_0_1(look):
    found = look(
        {
            "dags/a.py": DAG + "get('http://jobs:8000/run')",
            "dags/pools.json": '{"p": {"slots": 1}}',
            "compose/compose.yaml": airflow(image="${AIRFLOW_LAB_IMAGE}", volumes=["./airflow:/opt/airflow/config"]),
            "compose/compose.override.yaml": "services: {jobs: {image: jobs, ports: !override []}}",
            "compose/requirements.txt": "polars",
        }
    )
    assert found.keys == {
        "requirements": "compose/requirements.txt",
        "compose": "compose/compose.override.yaml",
        "objects": ["dags/pools.json"],
        "hosts": {"jobs:8000": {"service": True}},
    }


def test_files_that_do_not_parse_are_named(look):
    broken = {"dags/b.py": "def (", "compose.yaml": "a: [", "airflow_settings.yaml": "a: *b", "pyproject.toml": "["}
    found = look({"dags/a.py": DAG + "A = B\nB = A\nf(x=A, **A)"} | broken)
    assert found.keys == {}
    assert says(found, "dags/b.py", "compose.yaml", "airflow_settings.yaml")


def test_queues_are_those_of_tasks(look, tmp_path):
    code = """
        HEAVY = "heavy"
        default_args = {"queue": "slow"}
        BashOperator.partial(queue=HEAVY)
        task.bash(queue="default")
        load.override(queue="gpu")
        channel.queue_declare(queue="rabbit")
    """
    look({"dags/a.py": code})
    assert survey.queues_named([tmp_path / "dags", tmp_path / "plugins"]) == {"heavy", "slow", "gpu"}
