"""Adds one layer to an image, by installing in a container and saving that.

A Dockerfile would take two layers, one to copy and one to install, and the first would keep any password in the files.
"""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from airflow_lab.cluster import building, engine, network
from airflow_lab.reporting import Reporter

CERTIFICATES_LABEL = "airflow-lab.certificates"
WORKSHOP = "/build"
# How the scripts in compose/image/ mark a line that is meant for the user.
SAY = "lab says: "
ENVIRONMENT = {
    "HOME": WORKSHOP,
    "TMPDIR": WORKSHOP,
    "UV_LINK_MODE": "copy",
    "UV_NO_CONFIG": "1",
    "UV_NO_WRAP": "1",
    "UV_PYTHON_DOWNLOADS": "never",
}


@dataclass(frozen=True)
class Layer:
    base: str
    """The image that it goes on."""
    name: str
    """The image that results."""
    files: Mapping[str, bytes]
    """Unpacked in the folder where the commands run, and not kept. Must hold image/add.py and image/trust.py."""
    install: Sequence[str] = ()
    check: Sequence[str] = ()
    """Must succeed too, and write nothing outside that folder."""


class Failed(Exception):
    """A command of the layer's failed. The message is the end of its output."""

    def __init__(self, output: list[str], *, checking: bool = False) -> None:
        lines = [line for line in output if line and not line.startswith(SAY)]
        super().__init__(network.without_logins("\n".join(lines[-25:])))
        self.checking = checking


def add(layer: Layer, reporter: Reporter) -> None:
    """The image gets its name last of all, so that a failed or interrupted build leaves none."""
    # A fixed name lets the next build remove what a killed one left.
    container = layer.name.replace(":", "-building-")
    engine.run("rm", "--force", "--volumes", container)
    try:
        start(container, layer.base)
        said = install(container, layer)
        save(container, layer, reporter)
    finally:
        engine.run("rm", "--force", "--volumes", container)
    for message in said:
        reporter.say(message)


def start(container: str, image: str) -> None:
    options = ["--detach", "--rm", "--name", container, "--mount", f"type=volume,target={WORKSHOP}"]
    # Docker would put its proxies, passwords included, into the container's environment and so into the image.
    options += [f"--env={name}=" for name in network.docker_proxies()]
    engine.docker("run", *options, *network.options(), image, "sleep", str(building.BUILD_SECONDS))


def install(container: str, layer: Layer) -> list[str]:
    environment = ENVIRONMENT | network.docker_proxies() | network.shell_proxies()
    files = {**layer.files, "host-ca.crt": network.certificates(), "environment.json": json.dumps(environment).encode()}
    unpack_and_run = ["sh", "-c", 'tar --extract --touch && exec /usr/bin/python3 image/add.py "$@"', "sh"]
    command = ["docker", "exec", "--interactive", "--workdir", WORKSHOP, container, *unpack_and_run, *layer.install]
    status, output = building.feed(command, files, lambda line: None)
    if status:
        raise Failed(output)
    return [line.removeprefix(SAY) for line in output if line.startswith(SAY)]


def save(container: str, layer: Layer, reporter: Reporter) -> None:
    changes = ['--change=CMD ["bash"]', f"--change=LABEL {CERTIFICATES_LABEL}={network.fingerprint()}"]
    reporter.waiting(f"Saving {layer.name}")
    # Saving and checking take about as long as each other, so they run side by side.
    with ThreadPoolExecutor(1) as pool:
        command = ["exec", "--workdir", WORKSHOP, container, *layer.check]
        checking = pool.submit(engine.run, *command, timeout=building.BUILD_SECONDS) if layer.check else None
        image = engine.docker("commit", "--pause=false", *changes, container, timeout=building.BUILD_SECONDS).strip()
        if checking and (result := checking.result()).returncode:
            engine.run("rmi", "--no-prune", image)
            raise Failed((result.stderr + result.stdout).splitlines(), checking=True)
    engine.docker("tag", image, layer.name)
