"""Runs small tasks under the real watcher, each in a process of its own, and reads the journal as a drill does."""

import ctypes.util
import os
import signal
import subprocess
import sys
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_lab.stores.task_writes import TaskWrite, TaskWrites
from airflow_lab.waiting import wait_until

SCRIPTS = Path(__file__).parents[2] / "scripts"
TASK = """
import ctypes, os, subprocess, sys, types
from pathlib import Path
from lab_runtime import writes

# As under Airflow: the process is closed to others, and its state is stored by messages to a supervisor.
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
class CommsDecoder:
    def send(self, msg): print("stored", msg.key, flush=True)
    asend = None
class PutVariable(types.SimpleNamespace): pass
sys.modules["airflow.sdk.execution_time.comms"] = types.SimpleNamespace(CommsDecoder=CommsDecoder)
def set_variable(key): CommsDecoder().send(PutVariable(key=key))
def sh(command): subprocess.run(command, shell=True, check=True)
{before}
with writes.watch("dag", {task!r}, -1, {try_number}, "run", Path({shared!r})):
{body}
{after}
"""


class Worker:
    def __init__(self, root):
        self.shared, self.data = root / "shared", root / "data"
        self.data.mkdir()
        self.journal = TaskWrites(self.shared)
        self.journal.switch_on()

    def run(self, body, *, before="", after="", task="task", try_number=1):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        code = TASK.format(
            body=body, before=before, after=after, task=task, try_number=try_number, shared=str(self.shared)
        )
        return subprocess.run(
            [sys.executable, "-S", "-c", code],
            cwd=self.data,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(SCRIPTS), *sys.path])},
            stdout=subprocess.PIPE,
            text=True,
            timeout=30,
        )

    def clean_run(self, body, **options):
        """Returns its writes, and leaves no trace."""
        assert self.run(body, **options).returncode == 0
        writes = self.journal.read()
        self.journal.forget()
        for path in self.data.iterdir():
            path.unlink()
        return writes

    def story(self):
        lines = (" ".join(filter(None, [each.kind, each.path, each.new_path])) for each in self.journal.read())
        return [line.replace(f"{self.data}/", "") for line in lines]

    def sizes(self):
        return {path.name: path.stat().st_size for path in self.data.iterdir()}


@pytest.fixture
def worker(tmp_path):
    if sys.platform != "linux" or not ctypes.util.find_library("seccomp"):
        pytest.skip("The watcher needs Linux and libseccomp.")
    return Worker(tmp_path.resolve())


def test_writes_to_files_and_state_are_one_list_in_order(worker):
    started = datetime.now(UTC)
    worker.run("""
        with open("a.part", "wb", buffering=0) as file:
            for _ in range(5):
                file.write(b"1234")
        set_variable("cursor")
        sh("mv a.part a.csv && echo more >> a.csv && : > a.csv && rm a.csv")
    """)
    assert worker.story() == [
        "create a.part",
        "write a.part",
        "set Variable cursor",
        "rename a.part a.csv",
        "write a.csv",
        "truncate a.csv",
        "delete a.csv",
    ]
    writes = worker.journal.read()
    assert [write.number for write in writes] == [1, 2, 3, 4, 5, 6, 7]
    assert [(write.size_before, write.size_after) for write in writes if write.kind == "write"] == [(0, 20), (20, 25)]
    assert started < writes[0].time < writes[-1].time < datetime.now(UTC)
    assert worker.journal.unwatched() == []


def test_a_thread_that_was_already_running_is_watched(worker):
    before = (
        "from concurrent.futures import ThreadPoolExecutor; pool = ThreadPoolExecutor(1); pool.submit(int).result()"
    )
    worker.run("pool.submit(Path('a').touch).result()", before=before)
    assert worker.story() == ["create a"]


def test_noise_and_calls_that_change_nothing_are_left_out(worker):
    (worker.data / "pip.py").write_text("import os; os.system('echo 1 > installed')")
    result = worker.run(
        """
        sh("mkdir __pycache__ venvab12cd_4 ../logs; touch __pycache__/a venvab12cd_4/a ../logs/a ../shared/a")
        sh("echo 1 > /dev/null; rm -f missing; touch nowhere/a 2> /dev/null; true")
        subprocess.run([sys.executable, "-S", "-m", "pip", "install"])
        subprocess.run([sys.executable, "-S", "-c", "import tempfile; tempfile.gettempdir()"], env={})
        """,
        after="Path('afterwards').write_text('1')",
    )
    assert result.returncode == 0
    assert {"installed", "afterwards"} <= set(worker.sizes())
    assert worker.story() == []


def test_nothing_is_journalled_once_watching_is_off(worker):
    worker.journal.switch_off()
    assert worker.run("Path('a').touch(); set_variable('a')").returncode == 0
    assert worker.story() == []


def test_a_try_that_resumes_in_another_process_goes_on_numbering(worker):
    worker.run("Path('a').touch()")
    worker.run("Path('b').touch()")
    worker.run("Path('c').touch()", try_number=2)
    assert [(write.try_number, write.number) for write in worker.journal.read()] == [(1, 1), (1, 2), (2, 1)]


@pytest.mark.parametrize(
    ("number", "left", "said"),
    [(1, {}, ""), (2, {"a": 0}, ""), (3, {"a": 4}, ""), (4, {"b": 4}, ""), (5, {"b": 4}, "stored cursor\n")],
)
def test_nothing_happens_after_a_strike(worker, number, left, said):
    body = """
        try:
            sh("echo abc > a; mv a b")
            set_variable("cursor")
            os.unlink("b")
        finally:
            print("cleaning up", flush=True)
    """
    with worker.journal.arm(worker.clean_run(body)[number - 1]) as strike:
        result = worker.run(body)
    assert (strike(), result.returncode) == (True, -signal.SIGKILL)
    assert (worker.sizes(), result.stdout) == (left, said)
    assert [write.struck for write in worker.journal.read()] == [None] * (number - 1) + ["before"]


def test_a_strike_fires_once_and_only_in_its_task(worker):
    body = "Path('a').touch()"
    with worker.journal.arm(worker.clean_run(body)[0]) as strike:
        assert worker.run("Path('b').touch()", task="other").returncode == 0
        assert not strike()
        assert [worker.run(body, try_number=number).returncode for number in (1, 2)] == [-signal.SIGKILL, 0]


def test_a_strike_also_kills_a_child_in_a_session_of_its_own(worker):
    body = """
        child = subprocess.Popen(["sh", "-c", "read line; echo alive"], stdin=subprocess.PIPE, start_new_session=True)
        Path("a").touch()
        child.communicate()
    """
    with worker.journal.arm(worker.clean_run(body)[0]):
        assert worker.run(body).stdout == ""


@pytest.mark.parametrize(
    "body",
    [
        "Path(os.urandom(8).hex()).write_bytes(bytes(100_000))",
        "sh('head -c 100000 /dev/zero > $(mktemp -p .)')",
        "sh('cp ../source copy')",
        "import shutil; shutil.copyfile('../source', 'copy')",
    ],
)
def test_a_file_is_torn_halfway_however_it_is_written(worker, body):
    source = worker.data.with_name("source")
    source.write_bytes(b"x" * 100_000)
    source.chmod(0o444)
    writes = worker.clean_run(body)
    if writes[-1].kind != "write":
        pytest.skip("This file system copies a file by cloning it, which has no halfway.")
    with worker.journal.arm(writes[-1], halfway=True) as strike:
        assert worker.run(body).returncode == -signal.SIGKILL
    assert strike()
    assert list(worker.sizes().values()) == [50_000]
    torn = worker.journal.read()[-1]
    assert (torn.struck, torn.size_after) == ("halfway", 50_000)


def test_a_write_without_bytes_has_no_halfway(tmp_path):
    create = TaskWrite(datetime.now(UTC), "dag", "task", -1, 1, "run", 1, "files", "create", "/a")
    with pytest.raises(ValueError, match="no halfway"), TaskWrites(tmp_path).arm(create, halfway=True):
        pass


@pytest.mark.parametrize(
    "trouble",
    [
        "sys.executable = '/missing'",
        "sys.executable = '/bin/false'",
        "from lab_runtime.writes import calls; calls.TRACE = 0x12340000",
    ],
)
def test_without_a_watcher_the_task_runs_and_only_its_state_is_watched(worker, trouble):
    body = "Path('a').write_text('1'); set_variable('cursor')"
    assert worker.run(body, before=trouble).returncode == 0
    assert (worker.sizes(), worker.story()) == ({"a": 1}, ["set Variable cursor"])
    (unwatched,) = worker.journal.unwatched()
    assert unwatched.task == "task"
    assert "could not start" in unwatched.reason

    with worker.journal.arm(worker.clean_run("pass")[0]) as strike:
        result = worker.run(body, before=trouble)
    assert (strike(), result.returncode, result.stdout) == (True, -signal.SIGKILL, "")


def test_signals_pauses_and_process_pools_work_as_usual(worker):
    result = worker.run("""
        import multiprocessing, signal
        child = subprocess.Popen(["sleep", "60"])
        child.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        child.send_signal(signal.SIGCONT)
        child.terminate()
        assert child.wait() == -signal.SIGTERM
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(Path.touch, [Path("a"), Path("b")])
    """)
    assert result.returncode == 0
    assert sorted(worker.story()) == ["create a", "create b"]


def test_a_child_that_outlives_the_task_goes_on_and_holds_nothing_up(worker):
    os.mkfifo(worker.data / "go")
    body = "subprocess.Popen('read line < go; echo 1 > late', shell=True, stdout=null, stderr=null)"
    # The output is one pipe, so this returns only when the watcher has let go of it.
    assert worker.run(body, before="os.dup2(1, 2); null = subprocess.DEVNULL").returncode == 0
    (worker.data / "go").write_text("now\n")
    assert wait_until(lambda: worker.sizes().get("late"), seconds=5, pause=0.01)


FIND_WATCHER = "watcher = int(Path('/proc/self/status').read_text().split('TracerPid:')[1].split()[0]); assert watcher"


def test_a_task_dies_with_its_watcher_and_does_not_hang(worker):
    result = worker.run(f"{FIND_WATCHER}; os.kill(watcher, 9); import signal; signal.pause()")
    assert result.returncode == -signal.SIGKILL


def test_the_sizes_are_kept_when_something_else_kills_the_task(worker):
    worker.run("Path('a').write_text('123'); os.kill(os.getpid(), 9)")
    assert wait_until(lambda: worker.journal.read()[-1].size_after == 3, seconds=5, pause=0.01)
