"""Labs of their own, made as users make them. These tests are slow, and none uses the shared lab."""

import shutil
import tempfile
from pathlib import Path

import pytest

from airflow_lab.cluster import engine
from airflow_lab.project import identity
from driving import run
from real_data import ROOT


def new_workspace():
    """Whatever labs a test starts in here are removed after it."""
    folder = Path(tempfile.mkdtemp()).resolve()
    yield folder
    for state in folder.rglob(".lab"):
        if known := identity.read(state.parent):
            engine.remove_project(known.project)
    shutil.rmtree(folder)


workspace = pytest.fixture(new_workspace, name="workspace")
class_workspace = pytest.fixture(new_workspace, name="class_workspace", scope="class")
module_workspace = pytest.fixture(new_workspace, name="module_workspace", scope="module")


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout.split("\0")[
        :-1
    ]:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run(
        folder,
        "sh",
        "-c",
        "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm all",
    )
    return folder
