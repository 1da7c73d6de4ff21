"""`make debug` runs this in a worker: one process, on a throwaway copy of the metadata database."""

import importlib
import json
import logging
import os
import sys
from argparse import Namespace
from datetime import datetime
from pathlib import Path
from typing import Any

from lab_runtime import garbage
from lab_runtime.debug_relay import port_file
from lab_runtime.paths import DAGS

CHATTER = ("::", "[DAG TEST] running", "[DAG TEST] end", "[DAG TEST] Marking", "Pushing xcom", "Cadwyn")


def use_database(name: str) -> None:
    """Before Airflow is imported, which connects."""
    setting = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"
    os.environ[setting] = f"{os.environ[setting].rpartition('/')[0]}/{name}"
    Path(f"/tmp/{name}.pid").write_text(str(os.getpid()))


def log_only_the_tasks() -> None:
    os.environ["AIRFLOW__LOGGING__NAMESPACE_LEVELS"] = "airflow=WARNING airflow.task=INFO httpx=WARNING httpx2=WARNING"
    os.environ["AIRFLOW__LOGGING__LOG_FORMAT"] = "%(message)s"
    import airflow  # noqa: F401 (it sets up the logging)
    import structlog

    def drop_chatter(_logger: Any, _level: str, record: Any) -> Any:
        if str(record["event"]).startswith(CHATTER):
            raise structlog.DropEvent
        return record

    structlog.get_config()["processors"].insert(0, drop_chatter)
    logging.getLogger("airflow.sdk.definitions.dag").addFilter(lambda record: not str(record.msg).startswith(CHATTER))


def wait_for_editor(name: str) -> None:
    # Otherwise it warns that breakpoints cannot be set in Python's own frozen modules.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    debugpy: Any = importlib.import_module("debugpy")
    # A child process would wait for a second connection from the editor.
    debugpy.configure(subProcess=False)
    _, port = debugpy.listen(("127.0.0.1", 0))
    port_file(name).write_text(str(port))
    debugpy.wait_for_client()


def load(request: dict[str, Any], failed: list[str]) -> Any:
    from airflow.dag_processing.dagbag import BundleDagBag
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import DataInterval
    from pendulum import instance

    def note_failure(context: Any) -> None:
        failed.append(context["ti"].task_id)
        # The tool reads this, to say which line of lab.toml would mend it.
        with open(f"/tmp/{request['database']}.errors", "a") as errors:
            print(context.get("exception"), file=errors)

    bag = BundleDagBag(dag_folder=DAGS / request["file"], bundle_path=DAGS, bundle_name="dags-folder")
    dag: Any = bag.dags[request["dag"]]
    # A pause at a breakpoint is no timeout, and a failure here is nothing to retry or to alert anyone about.
    dag.on_failure_callback = dag.on_success_callback = None
    for task in dag.tasks:
        task.retries, task.execution_timeout = 0, None
        task.on_failure_callback = [note_failure]
    if request["interval_end"]:
        # The interval that a scheduled run would get, not the one before it.
        interval = DataInterval(*(instance(datetime.fromisoformat(request[key])) for key in ("date", "interval_end")))
        timetable: Any = coerce_to_core_timetable(dag.timetable)
        timetable.infer_manual_data_interval = lambda run_after: interval
        dag.timetable = timetable
    return dag


def run_one_task(dag: Any, task: str, date: datetime | None, conf: dict[str, Any]) -> None:
    from airflow.cli.commands.task_command import task_test
    from airflow.models import DagRun

    runs = DagRun.find(dag_id=dag.dag_id, logical_date=date) if date else []
    if not (had_run := bool(runs)):
        runs = [dag.test(logical_date=date, run_conf=conf, mark_success_pattern=".*")]
    arguments = Namespace(
        dag_id=dag.dag_id,
        task_id=task,
        logical_date_or_run_id=runs[0].run_id,
        map_index=0 if dag.get_task(task).get_needs_expansion() else -1,
        task_params=json.dumps(conf),
        env_vars=None,
        post_mortem=False,
        bundle_name=None,
    )
    task_test(arguments, dag=dag)
    if not had_run and dag.get_task(task).upstream_task_ids:
        print("The lab has no run for this date, so the task got no XComs from upstream. `trigger` makes one.")


def main() -> None:
    garbage.while_starting()
    request = json.loads(sys.argv[1])
    use_database(request["database"])
    # A breakpoint may be at the top of the DAG's file.
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"] = "0"
    log_only_the_tasks()
    if request["wait_for_editor"]:
        wait_for_editor(request["database"])
    failed: list[str] = []
    dag = load(request, failed)
    date = request["date"] and datetime.fromisoformat(request["date"])
    if request["task"]:
        run_one_task(dag, request["task"], date, request["conf"])
    elif dag.test(logical_date=date, run_conf=request["conf"]).state != "success" and not failed:
        failed.append("the run")
    print(f"Failed: {', '.join(failed)}" if failed else "Succeeded.", flush=True)
    # As a task's process ends. Airflow's own clean-up takes two seconds and prints a traceback.
    os._exit(bool(failed))


if __name__ == "__main__":
    main()
