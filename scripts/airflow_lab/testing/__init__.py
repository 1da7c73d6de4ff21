"""The pytest fixture `lab`. For type hints: `from airflow_lab.testing import DisposableLab`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_lab.testing.fixture import DisposableLab

__all__ = ["DisposableLab"]


def __getattr__(name: str) -> Any:
    """Imports the lab only when it is asked for: pytest loads this package in every run."""
    if name not in __all__:
        raise AttributeError(name)
    from airflow_lab.testing import fixture

    return getattr(fixture, name)
