"""Reads the services of the project's own Compose files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_lab.project.objects import text
from airflow_lab.project.survey import files, variables

FILE_NAME = re.compile(r"(.*[-_.])?compose([-_.].*)?\.ya?ml")
USUAL_NAME = re.compile(r"(docker-)?compose\.ya?ml")
# An override file adds to Airflow's services by name alone. These are Astro's names.
ASTRO_SERVICES = ("scheduler", "api-server", "webserver", "triggerer", "dag-processor")
IMAGES = {
    "postgres": r"postgres(ql)?|postgis|pgvector|timescaledb(-ha)?",
    "s3": r"minio|localstack|seaweedfs|rustfs|s3mock|garage",
    "mail": r"mailhog|mailpit|maildev|smtp4dev|mailcatcher",
    # The lab has its own way to do what these do.
    "tool": r"mc|minio-client|aws-cli|pgadmin4?|adminer|pgweb|statsd-exporter",
}


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    # None for a volume of Docker's.
    path: Path | None


@dataclass(frozen=True)
class Service:
    name: str
    file: Path
    # "airflow", a key of IMAGES, or "other".
    kind: str
    hosts: tuple[str, ...]
    # From the port on the user's machine to the port in the container.
    ports: dict[str, str]
    environment: dict[str, str]
    # From `env_file`, which is private: good for finding addresses, but never copied to [env].
    from_files: dict[str, str]
    mounts: tuple[Mount, ...]
    command: str
    dockerfile: Path | None
    build_context: Path

    @property
    def variables(self) -> dict[str, str]:
        return self.from_files | self.environment


def environment_of(given: Any, values: Mapping[str, str]) -> dict[str, str]:
    pairs = files.mapping(given)
    for item in given if isinstance(given, list) else []:
        name, equals, value = text(item).partition("=")
        pairs[name] = value if equals else None
    # A name with no value is passed on from .env.
    return {
        name: values.get(name, variables.UNKNOWN) if value is None else variables.fill_in(text(value), values)
        for name, value in pairs.items()
    }


def mount_of(given: Any, folder: Path, values: Mapping[str, str]) -> Mount:
    if isinstance(given, dict):
        source, target = (variables.fill_in(text(given.get(key)), values) for key in ("source", "target"))
    else:
        source, target, *_ = [*re.split(r"(?<!^[A-Za-z]):", variables.fill_in(text(given), values)), ""]
    source = source.replace("\\", "/")
    if source.startswith(("~", variables.UNKNOWN)) or ":" in source:
        # Somewhere on its owner's machine.
        return Mount(source.replace(variables.UNKNOWN, "$..."), target.rstrip("/"), Path("/"))
    is_path = source.startswith(".") or "/" in source or files.mapping(given).get("type") == "bind"
    return Mount(source, target.rstrip("/"), folder / source if is_path else None)


def kind_of(name: str, image: str, environment: Mapping[str, str], mounts: tuple[Mount, ...], built: str) -> str:
    repository = image.rpartition("/")[2].partition(":")[0].partition("@")[0]
    for kind, pattern in IMAGES.items():
        if re.fullmatch(pattern, repository):
            return kind
    if (
        re.search(r"airflow|astro-runtime|astrocrpublic", f"{image} {built}")
        or any(key.startswith("AIRFLOW__") for key in environment)
        or any(mount.target.endswith("/airflow/dags") for mount in mounts)
        or ((name in ASTRO_SERVICES or name.startswith("airflow")) and not image and not built)
    ):
        return "airflow"
    return "postgres" if re.search(r"FROM (postgres|postgis)", built) else "other"


def service_of(name: str, given: dict[str, Any], file: Path) -> Service:
    folder = file.parent
    values = variables.shareable(folder / ".env") | {"PWD": "."}

    def filled(value: Any) -> str:
        return variables.fill_in(text(value), values)

    build = {"context": given["build"]} if isinstance(given.get("build"), str) else files.mapping(given.get("build"))
    context = folder / filled(build.get("context", "."))
    dockerfile = context / filled(build.get("dockerfile", "Dockerfile")) if build else None
    built = " ".join(re.findall(r"(?m)^FROM .*", files.read(dockerfile))) if dockerfile else ""
    environment = environment_of(given.get("environment"), values)
    from_files: dict[str, str] = {}
    for entry in files.listed(given.get("env_file")):
        from_files |= variables.shareable(folder / filled(files.mapping(entry).get("path", entry)))
    mounts = tuple(mount_of(mount, folder, values) for mount in files.listed(given.get("volumes")))
    networks = files.mapping(given.get("networks")).values()
    aliases = [alias for network in networks for alias in files.listed(files.mapping(network).get("aliases"))]
    ports = [re.search(r"(\d+):(\d+)(/tcp)?$", filled(port)) for port in files.listed(given.get("ports"))]
    return Service(
        name=name,
        file=file,
        kind=kind_of(name, filled(given.get("image")), environment, mounts, built),
        hosts=tuple(
            filled(host) for host in (name, given.get("container_name"), given.get("hostname"), *aliases) if host
        ),
        ports={port[1]: port[2] for port in ports if port},
        environment=environment,
        from_files=from_files,
        mounts=mounts,
        command=" ".join(filled(part) for key in ("entrypoint", "command") for part in files.listed(given.get(key))),
        dockerfile=dockerfile,
        build_context=context,
    )


def services_in(file: Path) -> list[Service]:
    given = files.mapping(files.read_yaml(file).get("services"))
    return [service_of(name, files.mapping(service), file) for name, service in given.items()]


def by_file(root: Path, paths: list[Path], notes: list[str]) -> dict[Path, list[Service]]:
    """Those most likely to be the one that people start come first."""
    candidates = [path for path in paths if FILE_NAME.fullmatch(path.name)]
    candidates.sort(key=lambda path: (len(path.parts), not USUAL_NAME.fullmatch(path.name), "prod" in path.name))
    found = {}
    for path in candidates:
        # A lab's own file, from airflow-lab 0.1, says nothing about the project.
        if "AIRFLOW_LAB_" in files.read(path.with_name("compose.yaml")):
            continue
        found[path] = services_in(path)
        if not found[path]:
            notes.append(f"{path.relative_to(root)} was passed over: it is not valid YAML, or has no services.")
    return found
