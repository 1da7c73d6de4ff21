"""The files that `init` writes for the taxi example: this repository's own."""

from pathlib import Path

from airflow_lab.project import bundled

FOLDERS = ("dags", "plugins", "samples", "compose/source")
FILES = ("lab.toml", "compose/taxi.yaml", "compose/requirements.txt")


def files() -> dict[str, bytes]:
    paths = [bundled.ROOT / name for name in FILES]
    paths += [path for name in FOLDERS for path in bundled.files_in(bundled.ROOT / name) if path.name != ".env"]
    found = {path.relative_to(bundled.ROOT).as_posix(): path.read_bytes() for path in paths}
    return found | {"tests/test_lab.py": (Path(__file__).parent / "starter/test_lab.py").read_bytes()}
