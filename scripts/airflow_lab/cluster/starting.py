"""Brings a lab's containers in line with its project, and starts them."""

from dataclasses import replace
from pathlib import Path

import msgspec

from airflow_lab.cluster import compose, engine, images, wiring
from airflow_lab.cluster.engine import Container, State
from airflow_lab.cluster.health import of_containers
from airflow_lab.cluster.services import Cluster
from airflow_lab.files import write_whole
from airflow_lab.project import bundled, identity, mounts, settings
from airflow_lab.project.access import open_to_containers
from airflow_lab.project.folder import Project

UP = ("up", "--detach", "--remove-orphans")


def recipe(project: Project) -> images.Recipe:
    root = project.user_folder

    def given(value: str | list[str]) -> Path | list[str] | None:
        return value if isinstance(value, list) else root / value if (root / value).is_file() else None

    return images.Recipe(root, given(project.config.requirements), given(project.config.packages), project.config.dbt)


def ensure_images(cluster: Cluster) -> images.Images:
    return images.ensure(bundled.COMPOSE, recipe(cluster.project), cluster.reporter)


def prepare(cluster: Cluster) -> list[Container]:
    """Everything before `compose up`. What can fail comes first, so that a failure leaves a running lab as it was."""
    project, containers = cluster.project, cluster.containers()
    if not any(container.running for container in containers):
        engine.require_room(project.root)
    built = ensure_images(cluster)
    project.make_folders()
    mounts.make_missing_folders(project)
    bundled.unpack(project)
    open_to_containers(project)
    if cluster.identity.inherits:
        inherit_volume(cluster, cluster.identity.inherits, built.core)
    if not cluster.compose.env_file.exists() and engine.volumes(cluster.identity.project):
        cluster.reporter.say(
            ".lab/ was deleted, and the lab's stored data was found again. The warehouse and the run history are "
            "kept. Connections and variables that were saved in the UI were encrypted with the lost key: "
            "enter them again."
        )
    move_taken_ports(cluster, containers)
    variables = wiring.variables(cluster.identity, cluster.settings, built)
    cluster.compose.write(variables, wiring.document(project, cluster.settings))
    return containers


def move_taken_ports(cluster: Cluster, containers: list[Container]) -> None:
    ours = {port for container in containers for port in container.ports}
    for name in settings.USUAL_PORTS:
        port = int(cluster.settings.values[name])
        if port not in ours and not settings.is_free(port):
            free = settings.free_port(port + 1)
            if free in (cluster.settings.port, cluster.settings.warehouse_port):
                free = settings.free_port(free + 1)
            cluster.reporter.say(f"Port {port} is taken, so {name} in .env is now {free}.")
            cluster.configure({name: str(free)})


def inherit_volume(cluster: Cluster, old_project: str, image: str) -> None:
    old, new = f"{old_project}_postgres", f"{cluster.identity.project}_postgres"
    if old in engine.volumes(old_project):
        labels = {"project": cluster.identity.project, "volume": "postgres"}
        engine.docker("volume", "create", *(f"--label=com.docker.compose.{k}={v}" for k, v in labels.items()), new)
        # A Postgres that is paused copies as if it had lost power, which it recovers from.
        live = [item.id for item in engine.containers(old_project) if item.service == "postgres" and item.running]
        try:
            for container in live:
                engine.docker("pause", container)
            mounts = ("-v", f"{old}:/old:ro", "-v", f"{new}:/var/lib/lab")
            engine.docker("run", "--rm", *mounts, image, "cp", "-a", "/old/.", "/var/lib/lab", timeout=3600)
        finally:
            for container in live:
                engine.run("unpause", container)
        cluster.reporter.say(
            f"This folder came from another place, so it starts from a copy of that lab's data. If that lab is "
            f"gone, remove its containers and its volume {old}."
        )
    cluster.identity = identity.save(cluster.project.root, replace(cluster.identity, inherits=None))


def start(cluster: Cluster) -> None:
    """Calls Compose only if a container is missing or its files have changed: it takes seconds even to do nothing."""
    applied = cluster.project.state / "applied"
    for tries_left in (2, 1, 0):
        containers = prepare(cluster)
        complete = all(item.container for item in of_containers(cluster, containers))
        if complete and applied.exists() and applied.read_text() == cluster.compose.fingerprint():
            revive(containers)
            break
        cluster.reporter.waiting("Starting the containers")
        applied.unlink(missing_ok=True)
        try:
            cluster.compose.run(*UP)
            break
        except compose.PortTaken:
            # Another program took the port between our look and Docker's.
            if not tries_left:
                raise
    record_started(cluster)


def record_started(cluster: Cluster) -> None:
    write_whole(cluster.project.state / "applied", cluster.compose.fingerprint())
    write_whole(cluster.project.state / "started-from", shared_inputs(cluster.project))


def shared_inputs(project: Project) -> str:
    """A digest of what the package and lab.toml put into the containers."""
    config = msgspec.structs.replace(project.config, tool="", carry=[], hosts={}, drills={})
    return compose.digest(bundled.digest().encode(), msgspec.json.encode([config, wiring.mounts(project)]))


def is_outdated(project: Project) -> bool:
    """Whether the package was upgraded, or lab.toml changed, since the containers were started."""
    marker = project.state / "started-from"
    return not marker.exists() or marker.read_text() != shared_inputs(project)


def revive(containers: list[Container]) -> None:
    if paused := [container.id for container in containers if container.state is State.PAUSED]:
        engine.docker("unpause", *paused)
    if stopped := [container.id for container in containers if container.state in (State.EXITED, State.CREATED)]:
        engine.each("start", stopped)
