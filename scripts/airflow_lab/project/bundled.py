"""The files that ship in the package: the cluster's, the runtime, and the example."""

import hashlib
import shlex
import sys
from functools import cache
from pathlib import Path

from airflow_lab import __version__
from airflow_lab.files import write_whole
from airflow_lab.project.folder import Project

PACKAGE = Path(__file__).parent.parent
# A wheel has them in a folder that is laid out as the repository is.
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent.parent
COMPOSE = ROOT / "compose"
ENV_EXAMPLE = ROOT / ".env.example"
# Airflow finds the lab's policy and plugin as it finds any installed package's, so that a project's own
# airflow_local_settings.py and plugins/ stay its own.
ENTRY_POINTS = """\
[airflow.policy]
lab = lab_runtime.policy
[airflow.plugins]
lab = lab_runtime.plugin:LabPlugin
"""


def files_in(top: Path) -> list[Path]:
    return sorted(path for path in top.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


@cache
def cluster_files() -> dict[str, str]:
    """What goes in .lab/cluster/, by name."""
    runtime = ROOT / "scripts" / "lab_runtime"
    paths = {f"runtime/{path.relative_to(runtime.parent).as_posix()}": path for path in files_in(runtime)}
    paths |= {name: COMPOSE / name for name in ("compose.yaml", "airflow.cfg")}
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()} | {
        "runtime/lab_runtime.dist-info/METADATA": f"Metadata-Version: 2.1\nName: lab-runtime\nVersion: {__version__}\n",
        "runtime/lab_runtime.dist-info/entry_points.txt": ENTRY_POINTS,
    }


def digest() -> str:
    """Changes when an upgrade of the package changes what runs in the containers."""
    return hashlib.sha256(repr(cluster_files()).encode()).hexdigest()[:16]


def unpack(project: Project) -> None:
    """Docker cannot always mount a folder of an installed package, so each lab gets a copy."""
    wanted = {project.unpacked / name: text for name, text in cluster_files().items()}
    for stale in set(files_in(project.unpacked)) - wanted.keys():
        stale.unlink()
    for path, text in wanted.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text, 0o644)
    if (project.state / "lab.mk").exists():
        write_targets(project)


def write_targets(project: Project) -> Path:
    """The make targets, for the project's own short Makefile to include."""
    project.make_state_folder()
    # So that make finds the tool even when its virtual environment is not active.
    python = shlex.quote(sys.executable).replace("$", "$$").replace("#", "\\#")
    tool = f'LAB_TOOL = $(shell test -x {python} && echo "{python} -P -m airflow_lab" || echo airflow-lab)\n'
    write_whole(project.state / "lab.mk", (COMPOSE / "lab.mk").read_text() + tool)
    return project.state / "lab.mk"
