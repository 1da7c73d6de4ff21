"""Writes a new lab. It adds what is missing and overwrites nothing."""

import shlex
import sys
from pathlib import Path

from airflow_lab.errors import LabError

PACKAGE = Path(__file__).parent
CORE = ("Makefile", ".env.example", "compose", "plugins/lab_runtime", "plugins/lab_plugin.py")
EXAMPLE = ("dags", "plugins/taxi", "plugins/pipelines", "plugins/inbox", "samples")
DBT_LOCK = "compose/locks/dbt.txt"
PRIVATE = (".env", ".lab/", "data/")


def template() -> Path:
    """Inside the wheel, or the checkout itself."""
    return PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent.parent


def files(*, empty: bool) -> dict[str, Path]:
    root, found = template(), {}
    for top in CORE if empty else (*CORE, *EXAMPLE):
        for path in (root / top, *(root / top).rglob("*")):
            unwanted = "__pycache__" in path.parts or path.name == "compose.override.yaml" or path.suffix == ".in"
            if path.is_file() and not unwanted:
                found[path.relative_to(root).as_posix()] = path
    starter = PACKAGE / "starter"
    found |= {".gitignore": starter / "gitignore", "pytest.ini": starter / "pytest.ini"}
    if empty:
        del found[DBT_LOCK]
    return found | {"tests/test_lab.py": starter / ("empty_test.py" if empty else "taxi_test.py")}


def write(root: Path, *, empty: bool) -> tuple[list[str], list[str]]:
    """The files that were written, and notes on those that were there already."""
    if root.exists() and not root.is_dir():
        raise LabError(f"{root} is a file. Name a folder.")
    written, notes = [], []
    wanted = files(empty=empty)
    if any((root / name).exists() for name in ("pyproject.toml", "setup.cfg", "tox.ini")):
        # It would take the place of the project's own pytest settings.
        del wanted["pytest.ini"]
    for name, source in sorted(wanted.items()):
        target = root / name
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
            written.append(name)
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            advice = " Without the lab's, use `airflow-lab up` and so on in place of make." * (name == "Makefile")
            notes.append(f"Kept your own {name}.{advice}")
    for folder in ("dags", ".lab", "data"):
        (root / folder).mkdir(exist_ok=True, mode=0o700 if folder == ".lab" else 0o777)
    # It ignores itself, whatever the project's own .gitignore says.
    (root / ".lab" / ".gitignore").write_text("*\n")
    ignored = {line.strip("/") for line in (root / ".gitignore").read_text(errors="replace").split()}
    if missing := [name for name in PRIVATE if name.strip("/") not in ignored]:
        notes.append(f"Add {', '.join(missing)} to your .gitignore: they hold passwords and data.")
    # So that make finds the tool even when its virtual environment is not active.
    python = shlex.quote(sys.executable).replace("$", "$$").replace("#", "\\#")
    (root / ".lab" / "tool.mk").write_text(
        f'TOOL = $(shell test -x {python} && echo "{python} -m airflow_lab" || echo airflow-lab)\n'
    )
    return written, notes
