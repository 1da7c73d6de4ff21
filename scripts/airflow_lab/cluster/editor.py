"""A virtual environment on the host with the image's packages, so that an editor can complete and check DAG code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.utils import canonicalize_name

from airflow_lab.cluster import engine, images, starting
from airflow_lab.cluster.services import Cluster
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.project import bundled

VERSION = "import sys; print(*sys.version_info[:2], sep='.')"
SITE_PACKAGES = "import sysconfig; print(sysconfig.get_path('purelib'))"
INDEXES = ("--index-url", "--extra-index-url")


def run(*command: object, advice: str = "") -> str:
    result = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        complaint = (result.stderr or result.stdout).strip().splitlines()[-8:]
        raise LabError("\n".join(["The environment for the editor was not made:", *complaint, advice]).strip())
    return result.stdout.strip()


def python_like(version: str) -> str | None:
    """A version manager can leave a program of that name that does not run."""
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        return sys.executable
    found = shutil.which(f"python{version}")
    return found if found and subprocess.run([found, "-c", ""], capture_output=True).returncode == 0 else None


def for_another_python(packages: list[str], image: str) -> tuple[list[str], list[str]]:
    """What to ask pip for, and upper limits for the rest: some packages exist only for the image's Python."""
    listed = engine.docker("run", "--rm", "--network=none", image, "pip", "list", "--not-required", "--format=json")
    tops = {canonicalize_name(package["name"]) for package in json.loads(listed)}
    wanted, limits = [], []
    for line in packages:
        name, _, version = line.partition("==")
        # Airflow and its providers require each other, and a link or a local build has no older version.
        if name.startswith("apache-airflow") or not version or "+" in version:
            wanted.append(line)
        else:
            limits.append(f"{name}<={version}")
            if canonicalize_name(name) in tops:
                wanted.append(name)
    return wanted, limits


def make_environment(cluster: Cluster) -> Path:
    """Makes .lab/venv anew, and returns its interpreter."""
    project, recipe = cluster.project, starting.recipe(cluster)
    image = starting.ensure_images(cluster).airflow
    packages = images.installed(bundled.COMPOSE, recipe, image)
    # Without them, a private package's name would be looked up on PyPI.
    indexes = [line.text for line in images.wanted_by(bundled.COMPOSE, recipe).options if line.text.startswith(INDEXES)]
    version = engine.docker("run", "--rm", "--network=none", image, "python", "-c", VERSION).strip()
    base, advice = python_like(version), ""
    limits: list[str] = []
    if base is None:
        advice = f"The lab's packages were chosen for Python {version}, which is not on PATH."
        cluster.reporter.say(f"{advice} With the tool's own, a package that does not support it gets an older version.")
        packages, limits = for_another_python(packages, image)

    folder = project.state / "venv"
    python = folder / "bin" / "python"
    cluster.reporter.waiting(f"Installing the lab's packages in {project.name_of(folder)}")
    run(base or sys.executable, "-m", "venv", "--clear", folder)
    for name, lines in {"requirements.txt": [*indexes, *packages], "constraints.txt": limits}.items():
        write_whole(folder / name, "\n".join(lines))
    how = ["-c", folder / "constraints.txt"] if limits else ["--no-deps"]
    run(python, "-m", "pip", "install", "-q", "--no-compile", *how, "-r", folder / "requirements.txt", advice=advice)
    # The places that a DAG file can import from in the lab.
    roots = [project.root, project.dags, project.plugins, project.local_settings]
    roots += [path.parent for path in project.folders]
    Path(run(python, "-c", SITE_PACKAGES), "project.pth").write_text("".join(f"{path}\n" for path in roots))
    return python
