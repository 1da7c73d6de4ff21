"""Drives a lab as a user does: through make, from its folder."""

import os
import re
import signal
import subprocess
import sys

from airflow_lab.waiting import wait_until
from real_data import ROOT

# Under `make test`, these would make the inner make behave as a sub-make.
USER_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS", "AIRFLOW_LAB_THROUGH"))
}

# As on a machine without this checkout.
ELSEWHERE = {"PATH": ":".join(part for part in USER_ENVIRONMENT["PATH"].split(":") if not part.startswith(str(ROOT)))}


class Finished(subprocess.CompletedProcess):
    @property
    def text(self):
        return self.stdout + self.stderr


def run(folder, *command, ok=True, environment=None, **options):
    """`ok` is the expected outcome; None accepts either. The tool itself must never end in a traceback."""
    options = {"input": ""} | options
    environment = USER_ENVIRONMENT | (environment or {})
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800, **options)
    finished = Finished(done.args, done.returncode, done.stdout, done.stderr)
    assert ok is None or (done.returncode == 0) == ok, finished.text
    # A DAG's traceback may be shown, but none that runs through the tool's own code.
    assert not re.search(r'File ".*/airflow_lab/.*", line', finished.text), finished.text
    return finished


def make_in(folder, **defaults):
    def make(target, ok=True, **variables):
        return run(folder, "make", target, *(f"{name}={value}" for name, value in variables.items()), ok=ok, **defaults)

    return make


def install(workspace, requirement):
    """Makes workspace/venv, and returns the path of the tool in it."""
    run(workspace, "uv", "venv", "--quiet", "--python", sys.executable, "venv")
    run(workspace, "uv", "pip", "install", "--quiet", "--python", "venv", requirement)
    return str(workspace / "venv/bin/airflow-lab")


def start(folder, *arguments):
    """The tool in the background, in a process group of its own, as a terminal would have it."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # A test run that was itself started in the background ignores Ctrl-C, and would hand that down.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(["airflow-lab", *arguments], cwd=folder, text=True, start_new_session=True, **pipes)


def eventually(condition, seconds=90):
    result = wait_until(condition, seconds=seconds)
    assert result, f"Still false after {seconds} s"
    return result


def returned(lab, dag_id, run_id):
    """What each task of a run returned."""
    from airflow_lab.airflow.api import dag_path

    values = []
    for task in lab.api.call("GET", dag_path(dag_id, "dagRuns", run_id, "taskInstances"))["task_instances"]:
        path = dag_path(dag_id, "dagRuns", run_id, "taskInstances", task["task_id"], "xcomEntries", "return_value")
        values.append(lab.api.call("GET", path, map_index=task["map_index"], deserialize=True)["value"])
    return values


def tasks_at_once(lab, dag_id="spread"):
    """Runs a DAG, in which every task must succeed at its first try, and counts how many ran together."""
    (run,) = lab.trigger(dag_id).runs
    assert run.ok
    assert {(task.state, task.tries) for task in run.tasks} == {("success", 1)}
    spans = lab.metadata.rows("SELECT start_date, end_date FROM task_instance WHERE run_id = %s", [run.run_id])
    return max(sum(one["start_date"] <= other["start_date"] < one["end_date"] for one in spans) for other in spans)
