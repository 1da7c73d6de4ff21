"""Refuses a project that still has the files which airflow-lab 0.1 copied into it."""

from pathlib import Path

from airflow_lab.errors import LabError

# Each with a text that only the lab's own file of that name has.
FILES_OF_0_1 = {
    "plugins/lab_runtime/service.py": "lab_runtime",
    "plugins/lab_plugin.py": "lab_runtime",
    "compose/compose.yaml": "../.lab/logs:",
    "compose/arguments.mk": "airflow-lab",
    "dags/drills.toml": "",
}


def refuse(folder: Path) -> None:
    """Airflow would load the old runtime beside the new one, and drills would miss their declarations."""
    found = [
        name
        for name, mark in FILES_OF_0_1.items()
        if (folder / name).is_file() and mark.encode() in (folder / name).read_bytes()
    ]
    if found:
        raise LabError(
            f"{folder} still has files of airflow-lab 0.1: {', '.join(found)}. Nothing was changed. Follow "
            '"Upgrading from 0.1" in airflow-lab\'s CHANGELOG.md; your data is kept.'
        )
