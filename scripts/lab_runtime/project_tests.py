"""The pytest plugin for a project's own tests, which `airflow-lab pytest` runs inside the image."""

import functools
import re
import sys
from pathlib import Path
from typing import Any

import pytest
import wrapt

from lab_runtime.paths import DAGS

# As when Airflow parses them, DAG files can import their neighbours.
sys.path.append(str(DAGS))


# Not now: a conftest.py may have settings to make before Airflow is imported.
@wrapt.when_imported("airflow.dag_processing.dagbag")
def accept_include_examples(module: Any) -> None:
    """Astro's default tests call DagBag(include_examples=False), and this Airflow no longer has that argument."""
    original = module.DagBag.__init__

    @functools.wraps(original)
    def without_it(self: Any, *arguments: Any, include_examples: bool = False, **options: Any) -> None:
        original(self, *arguments, **options)

    module.DagBag.__init__ = without_it


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Tests that import the tool run on the host. It is not installed here."""
    is_code = collection_path.suffix == ".py" and collection_path.is_file()
    return True if is_code and re.search(rb"(?m)^(from|import) airflow_lab\b", collection_path.read_bytes()) else None


@pytest.fixture(scope="session")
def lab() -> None:
    pytest.skip("The `lab` fixture needs a cluster. The lab's `test` command runs this test.")
