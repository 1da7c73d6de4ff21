"""What `reset` deletes: only what the lab itself made."""

import shutil
from contextlib import suppress
from pathlib import Path

from airflow_lab.docker import engine
from airflow_lab.home import Home
from airflow_lab.site import Site


def declared_outputs(home: Home) -> list[Path]:
    """Files under data/ that match a line of some plugins/*/outputs.txt. Links are not followed."""
    patterns = [
        line
        for listing in home.plugins.glob("*/outputs.txt")
        for line in listing.read_text().splitlines()
        if line and not line.startswith("#")
    ]
    data = home.data.resolve()
    found = {path for pattern in patterns for path in data.glob(pattern)}
    return sorted(path for path in found if path.is_file() and path.resolve() == path)


def state_folders(home: Home) -> list[Path]:
    return [path for path in (home.source, home.logs, home.shared, home.state / "drills") if path.exists()]


def inventory(site: Site) -> list[str]:
    home, project = site.home, site.identity.project
    items = [f"volume {name}" for name in engine.volumes(project)]
    items = [item + " (the warehouse and the run history)" * item.endswith("_postgres") for item in items]
    if containers := site.containers():
        items.append(f"{len(containers)} containers")
    items += [f"{folder.relative_to(home.root)}/" for folder in state_folders(home)]
    tops = [path.relative_to(home.data.resolve()).parts[0] for path in declared_outputs(home)]
    return items + [f"data/{top}: {tops.count(top)} of the pipelines' files" for top in sorted(set(tops))]


def reset(site: Site) -> None:
    home = site.home
    engine.remove_project(site.identity.project)
    for folder in state_folders(home):
        shutil.rmtree(folder)
    for marker in ("applied", "seeded", "parsed", "pools"):
        (home.state / marker).unlink(missing_ok=True)
    for path in declared_outputs(home):
        path.unlink()
        with suppress(OSError):
            for parent in path.relative_to(home.data.resolve()).parents[:-1]:
                (home.data / parent).rmdir()
