"""Where a bundled example can join in the lab's work, so that the lab itself knows no example."""

from datetime import date

from airflow_lab.cluster.database import Cursor
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError


class Example:
    """Adds nothing: this is what a project without an example gets."""

    not_compared: tuple[str, ...] = ()
    """Files of the example's that a drill leaves out."""

    def prepare(self, cluster: Cluster) -> None:
        """Runs beside every `up`, while the containers start."""

    def publish_missing(self, cluster: Cluster, names: list[str], months: list[date]) -> None:
        """Provides the input that a drill's `seed` key asks for."""
        raise LabError("`seed` in lab.toml publishes an example's input, and this project has no example.")

    def lend_tables(self, cluster: Cluster, cursor: Cursor, checks: str) -> None:
        """Creates the example's temporary tables that the text of these checks names."""
