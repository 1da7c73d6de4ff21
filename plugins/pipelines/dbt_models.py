"""Builds a DbtModels DAG: wait for the upstream DAGs and their rows, run the models, test them."""

import shlex
from pathlib import Path
from typing import Any

from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.standard.exceptions import ExternalDagFailedError
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, ExceptionRetryPolicy, RetryAction, RetryRule, TaskGroup

from pipelines.specs import DbtModels

DBT = "/opt/venv/dbt/bin/dbt"
POKE_SECONDS = 5


def wait_for_upstream(spec: DbtModels) -> TaskGroup:
    # Between pokes, a sensor in reschedule mode gives its worker slot back.
    waiting: dict[str, Any] = {"mode": "reschedule", "poke_interval": POKE_SECONDS, "timeout": spec.wait}
    with TaskGroup("upstream") as group:
        for dag_id, query in spec.waits_for.items():
            run = ExternalTaskSensor(
                task_id=f"{dag_id}_run",
                external_dag_id=dag_id,
                failed_states=["failed"],
                retry_policy=ExceptionRetryPolicy([RetryRule(ExternalDagFailedError, action=RetryAction.FAIL)]),
                **waiting,
            )
            run >> SqlSensor(
                task_id=f"{dag_id}_rows", conn_id="warehouse", sql=query, parameters={"day": "{{ ds }}"}, **waiting
            )
    return group


def dbt(spec: DbtModels, project: Path, command: str) -> BashOperator:
    """The project is mounted read-only, so dbt writes to the operator's own temporary folder."""
    folder = shlex.quote(str(project))
    places = f'--project-dir {folder} --profiles-dir {folder} --target-path "$PWD" --log-path "$PWD"'
    return BashOperator(
        task_id=f"dbt_{command}",
        bash_command=f"{DBT} {command} {places}",
        env={
            "DBT_HOST": "{{ conn.warehouse.host }}",
            "DBT_PORT": "{{ conn.warehouse.port }}",
            "DBT_DATABASE": "{{ conn.warehouse.schema }}",
            "DBT_USER": "{{ conn.warehouse.login }}",
            "DBT_ENV_SECRET_PASSWORD": "{{ conn.warehouse.password }}",
            "DBT_SCHEMA": spec.schema,
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_USE_COLORS": "false",
        },
        do_xcom_push=False,
        pool=spec.pool,
    )


def build(spec: DbtModels, dag: DAG, post_updates: Any) -> None:
    project = Path(dag.folder, "dbt", spec.name)
    if not (project / "dbt_project.yml").is_file():
        raise spec.bad("name", f"has no dbt project in {project}")
    run, test = dbt(spec, project, "run"), dbt(spec, project, "test")
    run >> test
    if spec.waits_for:
        wait_for_upstream(spec) >> run
    if post_updates:
        test >> post_updates
