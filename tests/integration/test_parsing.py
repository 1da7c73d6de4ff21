"""Airflow's DAG processor forgets what it hears about a file while it parses that file."""

import pytest

from airflow_lab.airflow.api import dag_path
from driving import eventually

SLOW_TO_PARSE = """
import os, pathlib, time
from airflow.sdk import DAG, get_parsing_context, task
from slow_names import NAME
data = pathlib.Path(os.environ["LAB_DATA_DIR"])
if not get_parsing_context().dag_id and (data / "slow").exists():
    (data / "slow").unlink()
    time.sleep(4)
with DAG("slow_to_parse", on_success_callback=lambda context: (data / "called").touch()):
    task(task_id=NAME)(lambda: None)()
"""


def tasks_in_the_ui(lab):
    return [task["task_id"] for task in lab.api.call("GET", dag_path("slow_to_parse", "tasks"))["tasks"]]


@pytest.fixture
def parsed(lab, dag_file):
    dag_file("dags/slow_names.py", "NAME = 'old'")
    dag_file("dags/slow_to_parse.py", SLOW_TO_PARSE)
    lab.refresh("slow_to_parse")


@pytest.fixture
def being_parsed(lab, dag_file, parsed):
    (lab.data / "slow").touch()
    dag_file("dags/slow_to_parse.py", SLOW_TO_PARSE)
    eventually(lambda: not (lab.data / "slow").exists())


def test_a_callback_that_comes_due_during_a_parse_is_not_left_waiting(lab, being_parsed):
    lab.runs.create("slow_to_parse", None, {}, drain=True)
    eventually((lab.data / "called").exists)


def test_a_file_that_is_saved_again_during_a_parse_shows_its_last_text(lab, dag_file, being_parsed):
    dag_file("dags/slow_to_parse.py", SLOW_TO_PARSE.replace("task_id=NAME", "task_id='last'"))
    eventually(lambda: tasks_in_the_ui(lab) == ["last"])


def test_an_edited_module_shows_in_the_ui_without_any_command(lab, dag_file, parsed):
    dag_file("dags/slow_names.py", "NAME = 'new'")
    eventually(lambda: tasks_in_the_ui(lab) == ["new"])
