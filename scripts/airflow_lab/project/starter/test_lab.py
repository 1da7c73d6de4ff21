"""`make test` runs this. The `lab` fixture is a sealed, disposable cluster with the DAGs in dags/.

def test_my_dag_survives_crashes(lab):
    assert lab.trigger("my_dag", "2024-01-15")
    assert lab.sql("SELECT count(*) FROM my_table") == [{"count": 3}]
    assert lab.drill("my_dag")
"""

from airflow_lab.testing import DisposableLab


def test_every_dag_file_imports(lab: DisposableLab) -> None:
    assert lab.check("no_import_errors")
