"""The images that a lab runs. Each is tagged by its inputs, so it is built once, and labs with the same share it.

core -> dbt -> Debian's packages -> Python packages -> the host's authorities, if they have changed

A project gets only the layers that it asks for. Those that change least come first.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from airflow_lab.cluster import base_image, build_failures, engine, layers, lines, network, requirements
from airflow_lab.cluster.building import build, tag
from airflow_lab.cluster.layers import Layer
from airflow_lab.errors import LabError
from airflow_lab.files import cache_folder, turn
from airflow_lab.reporting import Reporter

__all__ = ["Images", "Recipe", "build", "ensure", "installed", "names", "tag"]

CORE_FILES = ("Dockerfile", "image/core.sh", "image/trust.py", "locks/airflow.txt", "locks/uv.txt")
LAYER_FILES = ("image/add.py", "image/trust.py")


@dataclass(frozen=True)
class Recipe:
    """What a project wants in its image."""

    root: Path
    """The project's folder."""
    requirements: lines.Given
    packages: lines.Given
    """Debian's, as in Astro's packages.txt."""
    dbt: bool
    needs: tuple[str, ...] = ()
    """Requirement lines that stand-ins add."""


@dataclass(frozen=True)
class Images:
    core: str
    """The same for every project. Postgres and Redis run it."""
    airflow: str
    """With the project's additions, if it has any."""


@dataclass(frozen=True)
class Addition:
    layer: Layer
    announcement: str
    explain: Callable[[layers.Failed], str] = build_failures.download


def ensure(files: Path, recipe: Recipe, reporter: Reporter) -> Images:
    """Builds whatever is missing. `files` is the package's compose/ folder."""
    core_files, core = core_of(files)
    wanted = wanted_by(files, recipe)
    for note in wanted.notes:
        reporter.say(note)
    additions = plan(files, recipe, wanted, core)
    airflow = additions[-1].layer.name if additions else core

    trusted = certificates_in(core, airflow)
    if trusted is None:
        if not engine.has_image(airflow):
            wanted.require_variables()
        with turn(cache_folder() / "build.lock", "another lab's image build", reporter):
            if not engine.has_image(core):
                build_core(core, core_files, recipe.root, reporter)
            add_missing(additions, recipe.root, reporter)
        trusted = certificates_in(airflow)
    if trusted != network.fingerprint():
        airflow = with_certificates(files, airflow, recipe.root, reporter)
    return Images(core, airflow)


def core_of(files: Path) -> tuple[dict[str, bytes], str]:
    """The core image's inputs and its tag."""
    scripts = [path.relative_to(files).as_posix() for path in files.glob("postgres/*.sh")]
    inputs = contents(files, *CORE_FILES, *scripts)
    return inputs, tag("airflow-lab-core", inputs)


def names(files: Path, recipe: Recipe) -> Images:
    """What `ensure` would build, without building it."""
    core = core_of(files)[1]
    additions = plan(files, recipe, wanted_by(files, recipe), core)
    return Images(core, additions[-1].layer.name if additions else core)


def installed(files: Path, recipe: Recipe, image: str) -> list[str]:
    """Every package in Airflow's environment, as exact requirement lines. Local ones have their paths on the host."""
    frozen = engine.docker("run", "--rm", image, "uv", "pip", "freeze", "--quiet", "--python", "/opt/venv/airflow")
    places = {address: path.as_uri() for address, path in wanted_by(files, recipe).places.items()}
    return [re.sub(r"file://\S+", lambda found: places.get(found[0], found[0]), line) for line in frozen.splitlines()]


def contents(files: Path, *names: str) -> dict[str, bytes]:
    return {name: lines.text_of(files / name).encode() for name in names}


def wanted_by(files: Path, recipe: Recipe) -> requirements.Wanted:
    locked = requirements.locked_versions(lines.text_of(files / "locks/airflow.txt"))
    return requirements.read(recipe.requirements, recipe.root, locked, recipe.needs)


def plan(files: Path, recipe: Recipe, wanted: requirements.Wanted, core: str) -> list[Addition]:
    additions: list[Addition] = []

    def layer(name: str, inputs: dict[str, bytes], install: list[str], check: tuple[str, ...] = ()) -> Layer:
        base = additions[-1].layer.name if additions else core
        inputs = contents(files, *LAYER_FILES) | inputs
        identity = inputs | {"base": base.encode(), "command": " ".join(install).encode()}
        if "wanted.json" in inputs:
            # A new password for the same index gives the same packages.
            identity["wanted.json"] = network.without_logins(inputs["wanted.json"].decode()).encode()
        return Layer(base, tag(name, identity), inputs, install, check)

    if recipe.dbt:
        dbt = layer("airflow-lab-dbt", contents(files, "image/dbt.sh", "locks/dbt.txt"), ["sh", "image/dbt.sh"])
        additions.append(Addition(dbt, "Adding dbt to the lab's image."))
    if packages := lines.debian_packages(recipe.packages, recipe.root):
        listed = sorted({package.text for package in packages})
        debian = layer("airflow-lab", contents(files, "image/debian.sh"), ["sh", "image/debian.sh", *listed])
        announcement = f"Adding Debian's {', '.join(listed)} to the lab's image."
        additions.append(Addition(debian, announcement, partial(build_failures.debian, packages)))
    if wanted.requirements or any(line.text.startswith("--requirements=") for line in wanted.options):
        inputs = contents(files, "image/install.py", "image/check.py") | wanted.files
        inputs["wanted.json"] = instructions(wanted)
        python = layer("airflow-lab", inputs, ["python", "image/install.py"], ("python", "-B", "image/check.py"))
        announcement = "Building in the project's Python packages."
        additions.append(Addition(python, announcement, partial(build_failures.python, wanted)))
    return additions


def instructions(wanted: requirements.Wanted) -> bytes:
    """For image/install.py. Without line numbers, so that a new comment rebuilds nothing."""
    parts = {"requirements": wanted.requirements, "constraints": wanted.constraints, "options": wanted.options}
    texts = {name: [line.text for line in part] for name, part in parts.items()}
    return json.dumps(texts | {"held": requirements.HELD}).encode()


def certificates_in(*images: str) -> str | None:
    """The fingerprint of the authorities that the last image trusts, or None if any of the images is missing."""
    label = f'{{{{index .Config.Labels "{layers.CERTIFICATES_LABEL}"}}}}'
    result = engine.run("image", "inspect", "--format", label, *images)
    return None if result.returncode else result.stdout.splitlines()[-1]


def build_core(name: str, core_files: dict[str, bytes], root: Path, reporter: Reporter) -> None:
    engine.require_room(root, engine.LEAST_DISK_TO_BUILD)
    base = base_image.ensure(reporter)
    reporter.say("Building the lab's image. This takes a few minutes, once.")
    build(name, "core", core_files, {"BASE": base, "CERTIFICATES": network.fingerprint()}, reporter)


def add_missing(additions: list[Addition], root: Path, reporter: Reporter) -> None:
    missing: list[Addition] = []
    for addition in reversed(additions):
        if engine.has_image(addition.layer.name):
            break
        missing.insert(0, addition)
    for addition in missing:
        engine.require_room(root)
        reporter.say(addition.announcement)
        reporter.waiting(f"Building {addition.layer.name}")
        try:
            layers.add(addition.layer, reporter)
        except layers.Failed as failure:
            raise LabError(addition.explain(failure)) from None


def with_certificates(files: Path, image: str, root: Path, reporter: Reporter) -> str:
    """One thin layer for each bundle, so a host that changes between two builds each once and reinstalls nothing."""
    name = tag("airflow-lab", {"base": image.encode(), "certificates": network.certificates()})
    if not engine.has_image(name):
        layer = Layer(image, name, contents(files, *LAYER_FILES))
        with turn(cache_folder() / "build.lock", "another lab's image build", reporter):
            add_missing([Addition(layer, "This machine's CA bundle has changed. Updating the image.")], root, reporter)
    return name
