import re
import tomllib

import pytest

from airflow_lab.cluster import wiring
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.project import bundled
from airflow_lab.project.folder import Project
from driving import make_in, run


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


DAG = "from airflow.sdk import DAG\nDAG('mine')\n"


def test_a_folder_with_dags_gets_lab_toml_and_gitignore_lines_and_nothing_else(tmp_path):
    write(tmp_path, {"dags/mine.py": DAG, ".gitignore": "*.log\n.env"})
    run(tmp_path, "airflow-lab", "init")
    after = contents(tmp_path)
    assert set(after) == {"dags/mine.py", ".gitignore", "lab.toml"}
    assert after[".gitignore"] == "*.log\n.env\n/.lab/\n/data/\n"
    run(tmp_path, "airflow-lab", "init")
    assert contents(tmp_path) == after


def test_init_names_the_usual_files_that_it_finds(tmp_path):
    usual = {"compose/requirements.txt": "cowsay", "compose/compose.override.yaml": "services: {worker: {init: true}}"}
    write(tmp_path, {"dags/mine.py": DAG, "dags/pools.json": '{"a": {"slots": 1}}', **usual})
    run(tmp_path, "airflow-lab", "init")
    named = str(tomllib.loads((tmp_path / "lab.toml").read_text()))
    assert [name for name in (*usual, "dags/pools.json") if name not in named] == []


def test_a_new_folder_gets_the_example_and_keeps_what_it_has(tmp_path):
    write(tmp_path, {"Makefile": "mine"})
    assert "Kept your own Makefile" in run(tmp_path, "airflow-lab", "init").stdout
    after = contents(tmp_path)
    assert after["Makefile"] == "mine"
    assert {"dags/taxi_monthly.py", "compose/taxi.yaml", "tests/test_lab.py"} <= set(after)
    assert not [name for name, text in after.items() if "lab_runtime" in name + text]
    assert Project.find(tmp_path).config.dbt


def test_an_empty_lab_has_no_word_of_taxis_in_any_file_setting_or_help(project, reporter):
    bundled.unpack(project)
    lab = Cluster(project, reporter)
    cluster = wiring.document(project, lab.settings, lab.stand_ins, {})
    helps = make_in(project.root)("help").stdout + run(project.root, "airflow-lab", "--help").stdout
    texts = contents(project.root) | {"services": str(cluster["services"].keys()), "help": helps}
    assert [name for name, text in texts.items() if re.search(r"(?i)taxi|\btrips\b|\bTLC\b|nginx", name + text)] == []
    assert not project.config.dbt


@pytest.mark.parametrize("name", ["plugins/lab_runtime/service.py", "dags/drills.toml"])
@pytest.mark.parametrize("command", ["up", "init", "status"])
def test_a_lab_with_files_of_0_1_is_refused_with_a_pointer_to_the_steps(tmp_path, name, command):
    write(tmp_path, {name: "from lab_runtime import garbage"})
    said = run(tmp_path, "airflow-lab", command, ok=False).stderr
    assert name in said
    assert "CHANGELOG.md" in said
    assert set(contents(tmp_path)) == {name}


def test_a_folder_that_is_no_project_says_how_to_make_one(tmp_path):
    with pytest.raises(LabError, match="airflow-lab init"):
        Project.find(tmp_path)


def test_unpacking_follows_the_package_and_removes_what_it_no_longer_has(project):
    bundled.unpack(project)
    fresh = contents(project.unpacked)
    write(project.unpacked, {"runtime/lab_runtime/policy.py": "old", "runtime/lab_runtime/gone.py": "old"})
    bundled.unpack(project)
    assert contents(project.unpacked) == fresh
