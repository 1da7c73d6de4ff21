"""The files that `init` writes for the taxi example: this repository's own."""

from pathlib import Path

from airflow_lab.project import bundled, init
from airflow_lab.taxi import facts

FOLDERS = ("dags", "plugins", "samples", "compose/source")
FILES = ("lab.toml", "compose/taxi.yaml", "compose/requirements.txt")


def init_folder(root: Path, *, empty: bool) -> init.Result:
    """A folder that has the example's DAGs already gets only what they need, and declares their drills itself."""
    if not facts.is_in_folder(root / "plugins"):
        return init.write(root, {} if empty else files())
    needed = {name: files()[name] for name in ("lab.toml", "compose/taxi.yaml")}
    needed["lab.toml"] = needed["lab.toml"].partition(b"[drills.")[0]
    return init.write(root, needed, has_example=True)


def files() -> dict[str, bytes]:
    paths = [bundled.ROOT / name for name in FILES]
    paths += [path for name in FOLDERS for path in bundled.files_in(bundled.ROOT / name) if path.name != ".env"]
    found = {path.relative_to(bundled.ROOT).as_posix(): path.read_bytes() for path in paths}
    return found | {"tests/test_lab.py": (Path(__file__).parent / "starter/test_lab.py").read_bytes()}
