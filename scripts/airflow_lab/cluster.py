"""Starting, stopping and killing a lab's services."""

from dataclasses import replace

from airflow_lab import health, identity, settings
from airflow_lab.docker import engine, images
from airflow_lab.docker.compose import SERVICES
from airflow_lab.errors import LabError, unknown
from airflow_lab.home import write_whole
from airflow_lab.site import Site


def prepare(site: Site) -> list[engine.Container]:
    """Everything before `compose up`. Nothing here disturbs a running lab, so a failure leaves it as it was."""
    containers = site.containers()
    if not any(container.running for container in containers):
        engine.require_room(site.home.root)
    built = images.ensure(site.home, site.reporter)
    site.home.make_folders()
    site.home.open_to_containers()
    if site.identity.inherits:
        inherit_volume(site, site.identity.inherits, built.core)
    if not site.compose.env_file.exists() and engine.volumes(site.identity.project):
        site.reporter.say(
            ".lab/ was deleted, and the lab's stored data was found again. The warehouse and the run history are "
            "kept. Connections and variables that were saved in the UI were encrypted with the lost key: "
            "enter them again."
        )
    move_taken_ports(site, containers)
    site.compose.write(site.identity, site.settings, built)
    return containers


def move_taken_ports(site: Site, containers: list[engine.Container]) -> None:
    ours = {port for container in containers for port in container.ports}
    for name in settings.USUAL_PORTS:
        port = int(site.settings.values[name])
        if port not in ours and not settings.is_free(port):
            free = settings.free_port(port + 1)
            if free in (site.settings.port, site.settings.warehouse_port):
                free = settings.free_port(free + 1)
            site.reporter.say(f"Port {port} is taken, so {name} in .env is now {free}.")
            site.configure({name: str(free)})


def inherit_volume(site: Site, old_project: str, image: str) -> None:
    old, new = f"{old_project}_postgres", f"{site.identity.project}_postgres"
    if old in engine.volumes(old_project):
        labels = {"project": site.identity.project, "volume": "postgres"}
        engine.docker("volume", "create", *(f"--label=com.docker.compose.{k}={v}" for k, v in labels.items()), new)
        # Frozen, a running Postgres copies as if it had lost power, which it recovers from.
        live = [item.id for item in engine.containers(old_project) if item.service == "postgres" and item.running]
        try:
            for container in live:
                engine.docker("pause", container)
            mounts = ("-v", f"{old}:/old:ro", "-v", f"{new}:/var/lib/lab")
            engine.docker("run", "--rm", *mounts, image, "cp", "-a", "/old/.", "/var/lib/lab", timeout=3600)
        finally:
            for container in live:
                engine.run("unpause", container)
        site.reporter.say(
            f"This folder came from another place, so it starts from a copy of that lab's data. If that lab is "
            f"gone, remove its containers and its volume {old}."
        )
    site.identity = identity.save(site.home, replace(site.identity, inherits=None))


def start(site: Site) -> None:
    applied = site.home.state / "applied"
    for tries_left in (2, 1, 0):
        containers = prepare(site)
        complete = all(item.container for item in health.of_containers(site, containers))
        if complete and applied.exists() and applied.read_text() == site.compose.fingerprint():
            revive(containers)
            return
        site.reporter.waiting("Starting the containers")
        applied.unlink(missing_ok=True)
        try:
            site.compose.run("up", "--detach", "--remove-orphans")
        except LabError as error:
            # Another program took a port between our look and Docker's.
            if tries_left and ("already allocated" in str(error) or "already in use" in str(error)):
                continue
            raise
        record_started(site)
        return


def record_started(site: Site) -> None:
    """Until its inputs change, `up` has no need of Compose."""
    write_whole(site.home.state / "applied", site.compose.fingerprint())


def revive(containers: list[engine.Container]) -> None:
    if paused := [container.id for container in containers if container.state == "paused"]:
        engine.docker("unpause", *paused)
    if stopped := [container.id for container in containers if container.state in ("exited", "created")]:
        engine.each("start", stopped)


def restart_hung(site: Site) -> None:
    for item in health.survey(site, site.containers()):
        if item.container and item.problem and item.problem.startswith(("silent", "not taking")):
            site.reporter.say(f"{item.name} is {item.problem}; restarting it.")
            engine.docker("restart", "--time=0", item.container.id)


def stop(site: Site) -> None:
    """Stops the containers and keeps them, which makes the next start quicker too."""
    engine.each("stop", [container.id for container in site.containers() if container.state != "exited"])


def select(site: Site, name: str) -> list[engine.Container]:
    """`worker` means every worker, `worker-2` one of them."""
    containers = site.containers()
    if chosen := [container for container in containers if name in (container.service, container.name)]:
        return chosen
    if name in SERVICES:
        raise LabError(f"{name} has not been started. Run `make up`.")
    raise unknown("service", name, {*SERVICES, *(container.name for container in containers)})


def kill(site: Site, name: str) -> list[str]:
    running = [container for container in select(site, name) if container.running]
    engine.each("kill", [container.id for container in running])
    return [container.name for container in running]
