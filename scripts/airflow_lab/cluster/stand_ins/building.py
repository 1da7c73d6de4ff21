"""Builds the stand-ins' images. Each is the core image and a little more, tagged by its inputs."""

from collections.abc import Iterable
from pathlib import Path

from airflow_lab.cluster import engine, images
from airflow_lab.files import cache_folder, read_text, turn
from airflow_lab.reporting import Reporter


def inputs(folder: Path, service: str) -> dict[str, bytes]:
    patterns = ("*.py", f"{service}/Dockerfile", f"{service}/*.py", f"{service}/*.conf", f"{service}/*.txt")
    return {path.name: read_text(path).encode() for pattern in patterns for path in folder.glob(pattern)}


def image_names(folder: Path, core: str, services: Iterable[str]) -> dict[str, str]:
    """Each service's image, built or not. `folder` is compose/stand_ins, and `core` the core image's name."""
    return {
        service: images.tag(f"airflow-lab-{service}", inputs(folder, service) | {"core": core.encode()})
        for service in services
    }


def ensure_images(folder: Path, core: str, services: Iterable[str], reporter: Reporter) -> dict[str, str]:
    """As `image_names`, and builds those that are missing."""
    names = image_names(folder, core, services)
    if all(map(engine.has_image, names.values())):
        return names
    with turn(cache_folder() / "build.lock", "another lab's image build", reporter):
        for service, name in names.items():
            if not engine.has_image(name):
                reporter.say(f"Building the image of the {service} stand-in, once.")
                # The stage has the core's name because it fails as the core does: only for want of a network.
                images.build(name, "core", inputs(folder, service), {"CORE": core}, reporter)
    return names
