import re
import zipfile

import pytest

from airflow_lab.cluster import engine
from airflow_lab.project import identity
from driving import ELSEWHERE, install, make_in, run
from real_data import ROOT

pytestmark = pytest.mark.slow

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


def test_make_demo_works_on_a_fresh_clone_and_the_exercises_after_it(workspace, repository):
    run(workspace, "git", "clone", "--quiet", "--config", "core.autocrlf=true", str(repository), "my läb")
    clone = workspace / "my läb"
    make = make_in(clone, environment=ELSEWHERE)
    said = make("demo").stdout
    assert "31 of 31 runs succeeded" in said
    assert "All checks passed" in said
    assert re.search(r"holds 2,9\d\d,\d\d\d yellow trips in 31 days", said)
    assert run(clone, "git", "status", "--porcelain").stdout == ""

    steps = re.findall(
        r"```sh\n(.*?)```\s+It (succeeds|fails) with `(.*?)`", (clone / "docs/exercises.md").read_text(), re.DOTALL
    )
    assert len(steps) >= 5
    for script, outcome, expected in steps:
        assert expected in run(clone, "sh", "-ec", script, ok=outcome == "succeeds", environment=ELSEWHERE).text

    (clone / "data/raw/mine.txt").write_text("mine")
    assert "Nothing was deleted" in make("reset", ok=False).stderr
    make("reset", YES=1)
    kept = {str(path.relative_to(clone / "data")) for path in (clone / "data").rglob("*") if path.is_file()}
    assert kept == {"raw/mine.txt", "archive/tolls/tolls.csv"}
    assert engine.volumes(identity.read(clone).project) == []


def test_the_wheel_makes_an_empty_lab_that_catches_and_then_passes_a_users_dag(workspace, repository):
    secrets = [repository / name for name in (".env", "dags/.env", "compose/compose.override.yaml")]
    for path in secrets:
        path.write_text("SECRET=1")
    run(repository, "uv", "build", "--quiet", "--wheel", "--out-dir", str(workspace))
    for path in secrets:
        path.unlink()
    (wheel,) = workspace.glob("*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith((".env", "override.yaml"))]

    tool, folder = install(workspace, str(wheel)), workspace / "mine"
    run(workspace, tool, "init", "mine", "--empty")
    make = make_in(folder, environment=ELSEWHERE)
    make("up")
    running = engine.containers(identity.read(folder).project)

    (folder / "lab.toml").write_text('requirements = "requirements.txt"')
    (folder / "requirements.txt").write_text("sqlalchemy<2\n")
    assert "cannot be installed" in make("up", ok=False).stderr
    assert engine.containers(identity.read(folder).project) == running

    (folder / "requirements.txt").write_text("cowsay==6.1\n")
    (folder / "dags/daily_sales.py").write_text(f"import cowsay\n{FAULTY}")
    make("up")
    run(folder / "dags", tool, "trigger", "--dag", "daily_sales", "--date", "2024-01-01")
    assert make("drill", ok=False, DAG="daily_sales", ONLY="crash-after").stdout.splitlines()[-1].startswith("FAIL")
    (folder / "dags/daily_sales.py").write_text(f"import cowsay\n{REPAIRED}")
    assert make("drill", DAG="daily_sales", ONLY="crash-after").stdout.splitlines()[-1].startswith("PASS")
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


def test_an_install_from_a_git_url_runs_make_demo(workspace, repository):
    run(workspace, install(workspace, f"git+file://{repository}"), "init", "lab")
    make = make_in(workspace / "lab", environment=ELSEWHERE)
    assert "All checks passed" in make("demo").stdout
    project = identity.read(workspace / "lab").project
    make("down")
    assert not any(container.running for container in engine.containers(project))
