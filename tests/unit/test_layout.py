"""Rules of the layout that import-linter cannot see."""

import re

from airflow_lab.airflow.metadata import QUERIES
from real_data import ROOT

HOST, RUNTIME = ROOT / "scripts/airflow_lab", ROOT / "scripts/lab_runtime"
SOURCE = {
    path: path.read_text() for top in (HOST, RUNTIME) for path in top.rglob("*") if path.suffix in (".py", ".sql")
}


def files_with(pattern):
    return {path.relative_to(ROOT / "scripts").as_posix() for path, text in SOURCE.items() if re.search(pattern, text)}


def test_sql_on_airflows_tables_is_in_one_place_on_each_side():
    tables = (
        r"dag|dag_\w+|task_instance|job|slot_pool|import_error|variable|connection|backfill|asset_\w+|xcom|alembic\w+"
    )
    assert files_with(rf"(FROM|INTO|UPDATE|JOIN) ({tables})\b") == {
        "airflow_lab/airflow/metadata.sql",
        "lab_runtime/metadata.py",
    }


def test_every_named_statement_is_used_and_every_used_one_exists():
    assert set(re.findall(r'(?:\.query[(,]|QUERIES\[)\s*"(\w+)"', "".join(SOURCE.values()))) == set(QUERIES)


def test_only_the_taxi_folder_knows_of_taxis():
    outside = {name for name in files_with(r"(?i)taxi_|\btrips\b|yellow|\bTLC\b") if "/taxi/" not in name}
    assert outside == set()
