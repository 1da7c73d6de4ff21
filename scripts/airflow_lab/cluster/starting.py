"""Brings a lab's containers in line with its project, and starts them."""

from dataclasses import replace
from pathlib import Path

import msgspec

from airflow_lab.cluster import compose, engine, environment, images, wiring
from airflow_lab.cluster.engine import Container, State
from airflow_lab.cluster.health import of_containers
from airflow_lab.cluster.services import Cluster
from airflow_lab.cluster.stand_ins import building
from airflow_lab.files import write_whole
from airflow_lab.project import bundled, identity, mounts, settings
from airflow_lab.project.access import open_to_containers
from airflow_lab.project.folder import Project

UP = ("up", "--detach", "--remove-orphans")


def recipe(cluster: Cluster) -> images.Recipe:
    root, config = cluster.project.user_folder, cluster.project.config

    def given(value: str | list[str]) -> Path | list[str] | None:
        return value if isinstance(value, list) else root / value if (root / value).is_file() else None

    return images.Recipe(
        root, given(config.requirements), given(config.packages), config.dbt, cluster.stand_ins.requirements
    )


def ensure_images(cluster: Cluster) -> images.Images:
    return images.ensure(bundled.COMPOSE, recipe(cluster), cluster.reporter)


def prepare(cluster: Cluster) -> list[Container]:
    """Everything before `compose up`. What can fail comes first, so that a failure leaves a running lab as it was."""
    project, containers = cluster.project, cluster.containers()
    if not any(container.running for container in containers):
        engine.require_room(project.root)
    built = ensure_images(cluster)
    services = project.config.stand_in_services
    stand_in_images = building.ensure_images(bundled.COMPOSE / "stand_ins", built.core, services, cluster.reporter)
    project.make_folders()
    mounts.make_missing_folders(project)
    bundled.unpack(project)
    open_to_containers(project)
    if cluster.identity.inherits:
        inherit_volumes(cluster, cluster.identity.inherits, built.core)
    if not cluster.compose.env_file.exists() and engine.volumes(cluster.identity.project):
        cluster.reporter.say(
            ".lab/ was deleted, and the lab's stored data was found again. The warehouse and the run history are "
            "kept. Connections and variables that were saved in the UI were encrypted with the lost key: "
            "enter them again."
        )
    move_taken_ports(cluster, containers)
    for name, why in environment.set_aside(project, cluster.settings, cluster.stand_ins).items():
        cluster.reporter.say(f"{name} is set aside: {why}.")
    variables = wiring.variables(project, cluster.identity, cluster.settings, built)
    cluster.compose.write(variables, wiring.document(project, cluster.settings, cluster.stand_ins, stand_in_images))
    return containers


def move_taken_ports(cluster: Cluster, containers: list[Container]) -> None:
    ours = {port for container in containers for port in container.ports}
    for name in (names := settings.usual_ports(cluster.project)):
        port = int(cluster.settings.values[name])
        if port not in ours and not settings.is_free(port):
            free = settings.free_port(port + 1)
            while str(free) in (cluster.settings.values[other] for other in names):
                free = settings.free_port(free + 1)
            cluster.reporter.say(f"Port {port} is taken, so {name} in .env is now {free}.")
            cluster.configure({name: str(free)})


def inherit_volumes(cluster: Cluster, old_project: str, image: str) -> None:
    name, volumes = cluster.identity.project, engine.volumes(old_project)
    # A server that is paused copies as if it had lost power, which it recovers from.
    live = [item.id for item in engine.containers(old_project) if item.running]
    try:
        engine.each("pause", live)
        for old in volumes:
            volume = old.removeprefix(f"{old_project}_")
            labels = (
                f"--label=com.docker.compose.{key}={value}" for key, value in (("project", name), ("volume", volume))
            )
            engine.docker("volume", "create", *labels, new := f"{name}_{volume}")
            mounted = ("-v", f"{old}:/old:ro", "-v", f"{new}:/new")
            engine.docker("run", "--rm", *mounted, image, "cp", "-a", "/old/.", "/new", timeout=3600)
    finally:
        for container in live:
            engine.run("unpause", container)
    if volumes:
        cluster.reporter.say(
            f"This folder came from another place, so it starts from a copy of that lab's data. If that lab is "
            f"gone, remove its containers and its volumes: {', '.join(volumes)}."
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
