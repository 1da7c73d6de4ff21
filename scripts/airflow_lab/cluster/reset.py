"""What `reset` deletes: only what the lab itself made."""

import shutil
from contextlib import suppress
from pathlib import Path

from airflow_lab.cluster import engine
from airflow_lab.cluster.services import Cluster
from airflow_lab.project.folder import Project

VOLUMES = {
    "postgres": "the warehouse with all its tables, and the run history, Variables and connections",
    "databases": "the stand-in databases",
    "s3": "the stand-in's buckets and objects",
    "mail": "the mail that was caught",
}


def declared_outputs(project: Project) -> list[Path]:
    """Files under data/ that match a line of some plugins/*/outputs.txt. Links are not followed."""
    patterns = [
        line
        for listing in project.plugins.glob("*/outputs.txt")
        for line in listing.read_text().splitlines()
        if line and not line.startswith("#")
    ]
    data = project.data.resolve()
    found = {path for pattern in patterns for path in data.glob(pattern)}
    return sorted(
        path
        for path in found
        if path.is_file() and path.resolve() == path and set(project.folders).isdisjoint(path.parents)
    )


def state_folders(project: Project) -> list[Path]:
    return sorted(path for path in project.state.iterdir() if path.is_dir() and path != project.unpacked)


def inventory(cluster: Cluster) -> list[str]:
    project, name = cluster.project, cluster.identity.project
    items = []
    for volume in engine.volumes(name):
        holds = VOLUMES.get(volume.removeprefix(f"{name}_"))
        items.append(f"volume {volume} ({holds})" if holds else f"volume {volume}")
    if containers := cluster.containers():
        items.append(f"{len(containers)} containers")
    items += [f"{project.name_of(folder)}/" for folder in state_folders(project)]
    tops = [path.relative_to(project.data.resolve()).parts[0] for path in declared_outputs(project)]
    return items + [f"data/{top}: {tops.count(top)} of the pipelines' files" for top in sorted(set(tops))]


def delete(cluster: Cluster) -> None:
    project = cluster.project
    engine.remove_project(cluster.identity.project)
    for folder in state_folders(project):
        shutil.rmtree(folder)
    # Files with no ending are markers that some step has been done.
    for marker in project.state.glob("[!.]*"):
        if marker.is_file() and not marker.suffix:
            marker.unlink()
    for path in declared_outputs(project):
        path.unlink()
        with suppress(OSError):
            for parent in path.relative_to(project.data.resolve()).parents[:-1]:
                (project.data / parent).rmdir()
