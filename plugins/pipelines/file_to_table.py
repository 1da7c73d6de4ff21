"""Builds a FileToTable DAG: wait, load, archive, and go again while files remain."""

from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowFailException

from inbox import folder
from inbox.columns import Column
from inbox.tables import Table
from pipelines.operators import LoadFilesOperator
from pipelines.resources import data_dir
from pipelines.sensors import InboxSensor
from pipelines.specs import FileToTable


@task
def archive(results: Any, inbox: str, archived: str, rejected: str) -> None:
    if (data_dir() / inbox).resolve() == (data_dir() / archived).resolve():
        raise AirflowFailException(f"The archive folder is the inbox, {inbox}. Set one of the two Variables.")
    for result in results:
        destination = rejected if result["reason"] else archived
        folder.move(data_dir() / inbox, result["file"], data_dir() / destination, result["reason"])


@task.short_circuit
def files_remain(inbox: str, pattern: str) -> bool:
    return bool(folder.scan(data_dir() / inbox, pattern))


def build(spec: FileToTable, dag: DAG, post_updates: Any) -> None:
    dag.params["wait_seconds"] = Param(spec.wait.total_seconds(), type="number", minimum=0)
    columns = [Column.declare(name, declaration) for name, declaration in spec.columns.items()]
    wait = InboxSensor(
        task_id="wait_for_files",
        folder=spec.inbox,
        pattern=spec.file_pattern,
        wait_seconds="{{ params.wait_seconds }}",
        quiet_seconds=spec.quiet.total_seconds(),
        limit=spec.files_per_run,
    )
    load = LoadFilesOperator(
        task_id="load",
        folder=spec.inbox,
        files=wait.output,
        table=Table(spec.schema, spec.name, columns, spec.mode == "replace", spec.create_table),
        reader=spec.reader,
        date_format=spec.date_format,
        encoding=spec.encoding,
        max_file_bytes=spec.max_file_bytes,
        pool=spec.pool,
    )
    archived = archive(load.output, spec.inbox, spec.archive, spec.rejected)
    again = TriggerDagRunOperator(task_id="run_again", trigger_dag_id=spec.dag_id, logical_date=None)
    archived >> files_remain(spec.inbox, spec.file_pattern) >> again
    if post_updates:
        # Before the archive: if it fails, the files stay and the next run tries it again.
        load >> post_updates >> archived
