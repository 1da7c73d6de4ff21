import pytest

from airflow_lab.cluster import images
from airflow_lab.project import bundled
from airflow_lab.reporting import Reporter
from real_data import ROOT


@pytest.fixture(scope="session")
def image():
    return images.ensure(bundled.COMPOSE, images.Recipe(ROOT, None, None, dbt=False), Reporter()).core
