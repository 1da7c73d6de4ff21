"""`make test` runs this. The `lab` fixture is a sealed, disposable cluster with the DAGs in dags/."""

from airflow_lab.testing import DisposableLab


def test_a_day_is_loaded_once_even_if_the_task_is_killed_after_its_work(lab: DisposableLab) -> None:
    lab.seed("green", "2024-01", rows=10_000)

    with lab.fail("green_daily", "load", how="kill", when="after") as fault:
        assert lab.trigger("green_daily", "2024-01-15")

    assert fault.fired == 1
    assert lab.sql("SELECT count(*) FROM load_audit WHERE period = '2024-01-15'") == [{"count": 1}]
    assert lab.check()
