import re
import zipfile

import pytest

from airflow_lab.cluster import engine
from airflow_lab.project import identity
from driving import ELSEWHERE, install, make_in, run
from real_data import ROOT

FAULTY, REPAIR = re.findall(r"```python\n(.*?)```", (ROOT / "docs/drills.md").read_text(), re.DOTALL)[:2]
REPAIRED = re.sub(r'(?m)^( +)(?=sql.execute\("INSERT)', lambda found: f"{found[1]}{REPAIR}{found[1]}", FAULTY)
TESTS = """
def test_passes(lab):
    assert lab.trigger("daily_sales", "2024-01-15")
    assert lab.sql("SELECT count(*) FROM sales") == [{"count": 2}]

def test_fails(lab):
    with lab.fail("daily_sales", "load", times=9):
        assert lab.trigger("daily_sales", "2024-01-16")
"""


@pytest.fixture(scope="class")
def demo(class_workspace, repository):
    """A fresh clone, as git on Windows checks it out, and what `make demo` said in it."""
    run(class_workspace, "git", "clone", "--quiet", "--config", "core.autocrlf=true", str(repository), "my läb")
    clone = class_workspace / "my läb"
    return clone, make_in(clone, environment=ELSEWHERE)("demo").stdout


@pytest.mark.slow
class TestAFreshClone:
    """In the order of a first visit."""

    def test_make_demo_loads_january_and_changes_no_tracked_file(self, demo):
        clone, said = demo
        assert "31 of 31 runs succeeded" in said
        assert "All checks passed" in said
        assert re.search(r"holds 2,9\d\d,\d\d\d yellow trips in 31 days", said)
        assert run(clone, "git", "status", "--porcelain").stdout == ""

    def test_the_exercises_end_as_the_page_says(self, demo):
        clone, _ = demo
        page = (clone / "docs/exercises.md").read_text()
        steps = re.findall(r"```sh\n(.*?)```\s+It (succeeds|fails) with `(.*?)`", page, re.DOTALL)
        assert len(steps) >= 5
        for script, outcome, expected in steps:
            assert expected in run(clone, "sh", "-ec", script, ok=outcome == "succeeds", environment=ELSEWHERE).text

    def test_reset_asks_and_then_deletes_only_what_the_lab_made(self, demo):
        clone, _ = demo
        make = make_in(clone, environment=ELSEWHERE)
        (clone / "data/raw/mine.txt").write_text("mine")
        archived = {str(path.relative_to(clone / "data")) for path in clone.glob("data/archive/*/*")}
        assert "Nothing was deleted" in make("reset", ok=False).stderr
        make("reset", YES=1)
        kept = {str(path.relative_to(clone / "data")) for path in (clone / "data").rglob("*") if path.is_file()}
        assert kept == {"raw/mine.txt", *archived}
        assert engine.volumes(identity.read(clone).project) == []


@pytest.fixture(scope="class")
def wheel(class_workspace, repository):
    """Built from a checkout that has secrets lying about."""
    secrets = [repository / name for name in (".env", "dags/.env", "compose/compose.override.yaml")]
    for path in secrets:
        path.write_text("SECRET=1")
    run(repository, "uv", "build", "--quiet", "--wheel", "--out-dir", str(class_workspace))
    for path in secrets:
        path.unlink()
    return next(class_workspace.glob("*.whl"))


@pytest.fixture(scope="class")
def empty_lab(class_workspace, wheel):
    """The folder of a running lab with one DAG and one package of the user's, and its `make`."""
    folder = class_workspace / "mine"
    run(class_workspace, install(class_workspace, str(wheel)), "init", "mine", "--empty")
    (folder / "lab.toml").write_text('requirements = "requirements.txt"')
    (folder / "requirements.txt").write_text("cowsay==6.1\n")
    (folder / "dags/daily_sales.py").write_text(f"import cowsay\n{FAULTY}")
    make = make_in(folder, environment=ELSEWHERE)
    make("up")
    return folder, make


@pytest.mark.slow
class TestTheWheel:
    def test_it_holds_no_secrets(self, wheel):
        assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith((".env", "override.yaml"))]

    def test_a_conflict_of_packages_leaves_the_running_lab_as_it_was(self, empty_lab):
        folder, make = empty_lab
        running = engine.containers(identity.read(folder).project)
        (folder / "requirements.txt").write_text("sqlalchemy<2\n")
        said = make("up", ok=False).stderr
        (folder / "requirements.txt").write_text("cowsay==6.1\n")
        assert "cannot be installed" in said
        assert engine.containers(identity.read(folder).project) == running

    def test_the_lab_follows_an_upgrade_of_the_package(self, class_workspace, empty_lab):
        folder, _ = empty_lab
        (policy,) = class_workspace.glob("venv/lib/*/site-packages/airflow_lab/bundled/scripts/lab_runtime/policy.py")
        upgraded = policy.read_text() + "\nprint('This is the next release')\n"
        # uv links installed files to its cache, which must stay as it is.
        policy.unlink()
        policy.write_text(upgraded)
        tool = str(class_workspace / "venv/bin/airflow-lab")
        assert (
            "has changed"
            in run(folder / "dags", tool, "trigger", "--dag", "daily_sales", "--date", "2024-01-01").stderr
        )
        assert "This is the next release" in run(folder, tool, "logs", "--service", "scheduler").stdout

    def test_the_docs_dag_fails_its_drill_and_passes_once_repaired(self, empty_lab):
        folder, make = empty_lab
        assert make("drill", ok=False, DAG="daily_sales", ONLY="crash-after").stdout.splitlines()[-1].startswith("FAIL")
        (folder / "dags/daily_sales.py").write_text(f"import cowsay\n{REPAIRED}")
        assert make("drill", DAG="daily_sales").stdout.splitlines()[-1].startswith("PASS")

    def test_the_fixture_reports_failed_logs_and_keeps_its_lab_only_while_asked(self, empty_lab):
        folder, make = empty_lab
        make("down")
        (folder / "tests/test_mine.py").write_text(TESTS)
        first = make("test", ok=False, ARGS="--keep-lab").stdout
        assert "1 failed, 2 passed" in first
        assert "Log of daily_sales.load" in first
        assert "forced by airflow-lab" in first
        (folder / "tests/test_mine.py").write_text("def test_kept(lab):\n    assert lab.sql('TABLE sales')\n")
        make("test", ARGS="--keep-lab")
        report = make("test", ok=False).stdout
        assert 'relation "sales" does not exist' in report
        assert "database.py" not in report


@pytest.mark.release
def test_an_install_from_a_git_url_runs_make_demo(workspace, repository):
    run(workspace, install(workspace, f"git+file://{repository}"), "init", "lab")
    make = make_in(workspace / "lab", environment=ELSEWHERE)
    assert "All checks passed" in make("demo").stdout
    project = identity.read(workspace / "lab").project
    make("down")
    assert not any(container.running for container in engine.containers(project))
