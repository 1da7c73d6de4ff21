"""Every example in docs/mistakes.md fails its drill, and its repair passes."""

import re
import textwrap

import pytest

from airflow_lab.drills.drill import Drills
from airflow_lab.reporting import Reporter
from airflow_lab.taxi.example import open_lab
from real_data import ROOT

pytestmark = pytest.mark.release

PAGE = (ROOT / "docs/mistakes.md").read_text()
PREAMBLE, *SECTIONS = PAGE.split("\n## ")
DAG = """
with DAG({name!r}, schedule="@daily", start_date=datetime(2024, 1, 1), default_args={{"retries": 2}}):
    @task
    def work(ds=None):
{body}
    work()
"""


def code_in(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def name_of(section):
    return re.sub(r"\W+", "_", section.splitlines()[0].lower())


@pytest.fixture(scope="module")
def drills(module_workspace):
    root = module_workspace
    source = [*code_in(PREAMBLE), "from datetime import datetime\nfrom airflow.sdk import DAG, task"]
    for section in SECTIONS:
        for prefix, body in zip(("faulty", "repaired"), code_in(section), strict=True):
            source.append(DAG.format(name=f"{prefix}_{name_of(section)}", body=textwrap.indent(body, " " * 8)))
    (root / "dags").mkdir()
    (root / "dags/mistakes.py").write_text("\n".join(source))
    (root / "lab.toml").write_text('buckets = ["lake"]\n[stand_ins]\naws_default = "s3"\n')
    lab = open_lab(root, Reporter())
    lab.up()
    lab.sql("CREATE TABLE visits AS SELECT current_date - 20 AS at")
    with Drills(lab) as drills:
        yield drills


@pytest.mark.parametrize("section", SECTIONS, ids=name_of)
def test_the_mistake_fails_and_its_repair_passes(drills, section):
    scenario = re.search(r"Caught by `(.+?)`", section)[1]
    faulty, repaired = drills.run(
        [f"faulty_{name_of(section)}", f"repaired_{name_of(section)}"], "2024-01-15", scenario
    ).dags
    assert (faulty.verdict, repaired.verdict) == ("FAIL", "PASS"), (faulty.trials, repaired.trials)
    assert all(trial.story or scenario == "order" for trial in faulty.trials if trial.verdict == "FAIL")
