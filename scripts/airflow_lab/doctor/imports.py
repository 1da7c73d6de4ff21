"""Imports the DAG files while the lab is down, and tells their own mistakes from what the missing lab causes."""

import re
import subprocess

import msgspec

from airflow_lab.airflow import advice
from airflow_lab.cluster import throwaway
from airflow_lab.errors import LabError
from airflow_lab.project import settings
from airflow_lab.project.folder import Project

IMPORT_SECONDS = 600
# Airflow's words for a Variable that it cannot find, and the system's and the drivers' for a missing network.
MISSING_VARIABLE = re.compile(r"VARIABLE_NOT_FOUND|Variable \S+ does not exist")
NO_NETWORK = re.compile(
    r"(?i)failure in name resolution|name or service not known|network is unreachable|connection refused"
    r"|could not resolve host|could not connect to the endpoint"
)
# No setting mends these.
IN_THE_CODE = re.compile(r"(?m)^(ModuleNotFound|Import|Syntax|Indentation|Tab|Name)Error\b")


class Imported(msgspec.Struct):
    errors: dict[str, str]
    """Each traceback, by its file's path in the DAG folder."""
    files: set[str]
    """Those that hold a DAG."""
    queues: set[str]


def run(project: Project, image: str) -> Imported:
    with throwaway.container(project, image) as python:
        try:
            result = subprocess.run(
                [*python, "-P", "-m", "lab_runtime.importing"], input=b"", capture_output=True, timeout=IMPORT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise LabError(f"Importing the DAG files did not end in {IMPORT_SECONDS} s.") from None
    if result.returncode or not result.stdout:
        said = result.stderr.decode(errors="replace").splitlines()[-8:]
        raise LabError("\n".join([f"Importing the DAG files ended Python, with exit code {result.returncode}:", *said]))
    return msgspec.json.decode(result.stdout, type=Imported)


def lacking(project: Project, file: str, trace: str) -> str | None:
    """What a file that failed may have in the running lab, and did not have here. None if the fault is its own."""
    if IN_THE_CODE.search(trace):
        return None
    if MISSING_VARIABLE.search(trace):
        return "reads a Variable that lab.toml does not give"
    if advice.UNDEFINED_CONNECTION.search(trace):
        return "reads a connection that lab.toml does not give"
    if NO_NETWORK.search(trace):
        return "uses the network"
    path = project.dags / file
    words = set(re.findall(r"\w+", trace + (path.read_text(errors="replace") if path.is_file() else "")))
    withheld = sorted(words & settings.written(project).keys())
    return f"names {', '.join(withheld)} from .env" if withheld else None
