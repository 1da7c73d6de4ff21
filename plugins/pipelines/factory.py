"""Turns a list of specs into DAGs: what all kinds share, then the kind's own builder."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

from pipelines import alerts, dbt_models, file_to_table
from pipelines.specs import DbtModels, FileToTable, Spec

BUILDERS: dict[type[Spec], Callable[[Any, DAG, Any], None]] = {
    FileToTable: file_to_table.build,
    DbtModels: dbt_models.build,
}


def new_dag(spec: Spec, dag_file: str) -> DAG:
    try:
        dag = DAG(
            spec.dag_id,
            description=spec.description.split("\n")[0],
            doc_md=spec.description,
            schedule=spec.schedule,
            start_date=spec.start_date,
            catchup=False,
            # Two runs would take the same files, or rebuild the same models.
            max_active_runs=1,
            max_active_tasks=spec.max_active_tasks,
            default_args={
                "owner": spec.owner,
                "retries": spec.retries,
                "retry_delay": spec.retry_delay,
                "execution_timeout": spec.execution_timeout,
                "on_failure_callback": alerts.task_failed,
            },
            on_failure_callback=alerts.run_failed,
            tags={spec.environment, *spec.tags},
        )
        dag.timetable.validate()
    except Exception as error:
        raise spec.bad("schedule", f"is not valid: {error}") from None
    dag.fileloc = dag_file
    return dag


def post_updates(spec: Spec, dag: DAG) -> SQLExecuteQueryOperator | None:
    if not (file := spec.post_updates_sql_file):
        return None
    if not file.endswith(".sql") or not Path(dag.folder, file).is_file():
        raise spec.bad("post_updates_sql_file", f"must be a .sql file in {dag.folder}, not {file!r}")
    return SQLExecuteQueryOperator(task_id="post_updates", conn_id="warehouse", sql=file, pool=spec.pool)


def register(specs: Iterable[Spec], dag_file: str) -> list[DAG]:
    dags: dict[str, DAG] = {}
    for spec in specs:
        if spec.dag_id in dags:
            raise spec.bad("name", "is used by another spec")
        # Leaving the `with` block registers the DAG with Airflow.
        with new_dag(spec, dag_file) as dag:
            BUILDERS[type(spec)](spec, dag, post_updates(spec, dag))
        dags[spec.dag_id] = dag
    return list(dags.values())
