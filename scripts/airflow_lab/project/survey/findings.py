"""Puts the survey's parts together."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from airflow_lab.errors import LabError
from airflow_lab.project import objects
from airflow_lab.project.objects import Connection, Objects
from airflow_lab.project.survey import code as reading
from airflow_lab.project.survey import compose, connections, dockerfile, files, packages, stand_ins, variables
from airflow_lab.project.survey import layout as layouts
from airflow_lab.project.survey.code import Code
from airflow_lab.project.survey.compose import Mount
from airflow_lab.project.survey.dockerfile import Additions
from airflow_lab.project.survey.layout import HOME, Layout

ORDER = ("dags", "plugins", "folders", "requirements", "packages", "dbt", "compose", "queues", "objects")
ORDER_OF_DATA = ("migrations", "buckets", "env", "stand_ins", "hosts")
OBJECT_FILE = re.compile(r"(airflow[_-])?(settings(?<=airflow_settings)|pools|variables|connections)\.(json|ya?ml)")
OVERRIDE = "compose/compose.override.yaml"


@dataclass(frozen=True)
class Findings:
    keys: dict[str, Any]
    """The content of lab.toml, without defaults."""
    notes: list[str]
    """What was found, and what cannot be taken over."""


def image_additions(layout: Layout, notes: list[str]) -> Additions:
    builds = [(service.dockerfile, service.build_context) for service in layout.airflow if service.dockerfile]
    # An image that is built by hand has no `build` in the Compose file.
    usual = [(folder / "Dockerfile", folder) for folder in (layout.home, layout.root)]
    builds += [build for build in usual if re.search(r"(?im)^FROM .*(airflow|astro)", files.read(build[0]))]
    for path, context in builds:
        if name := layout.name(path):
            added = dockerfile.read(path, context)
            if added.left:
                notes.append(f"These steps of {name} cannot be taken over: {files.some(added.left)}.")
            return added
    return Additions()


def folders_and_code(
    layout: Layout, added: Additions, environment: dict[str, str], notes: list[str]
) -> tuple[dict[str, str], Code]:
    """Code can import a folder whose code imports another, so this reads until it finds no more."""
    mounts = [*(mount for service in layout.airflow for mount in service.mounts), *added.copies]
    is_described = any(service.mounts for service in layout.airflow) and not layout.is_astro
    usual = ("plugins", "config", "data") if not is_described else ("plugins",)
    mounts += [Mount(name, f"{HOME}/{name}", layout.home / name) for name in usual if os.path.isdir(layout.home / name)]
    if not is_described:
        mounts += layouts.beside_the_dags(layout, Code())
    while True:
        by_target = layouts.folders(layout, mounts, notes)
        tops = [layout.root / name for name in by_target.values()]
        code = reading.read([layout.dags, *tops] if layout.dags else tops, environment)
        more = [] if is_described else [mount for mount in layouts.beside_the_dags(layout, code) if mount not in mounts]
        if not more:
            return by_target, code
        mounts += more


def object_files(layout: Layout, paths: list[Path], notes: list[str]) -> tuple[list[str], Objects]:
    names = []
    for path in paths:
        is_near = {layout.root, layout.home} & {path.parent, path.parent.parent}
        if is_near and OBJECT_FILE.fullmatch(path.name) and (name := layout.name(path)):
            try:
                if objects.read(layout.root, [name]) != Objects() or path.stem == "airflow_settings":
                    names.append(name)
            except LabError as error:
                notes.append(f"{error} Then add the file to `objects`.")
    if names:
        notes.append(f"Connections, variables and pools are read from {files.some(names)}.")
    return names, objects.read(layout.root, names)


def defined_connections(layout: Layout, environment: dict[str, str], scripts: list[Path]) -> list[Connection]:
    """Those in commands and variables. Of one in .env, the password and the extra are dropped."""
    private = variables.env_file(layout.home / ".env") | variables.env_file(layout.root / ".env")
    found = [replace(each, password=variables.UNKNOWN, extra={}) for each in connections.in_variables(private)]
    for script in (*map(files.read, scripts), *(service.command for service in layout.services)):
        found += connections.in_script(script)
    return [*found, *connections.in_variables(environment)]


def own_services(layout: Layout, code: Code, notes: list[str]) -> dict[str, Any]:
    """The lab runs the services in its own override file, and no others."""
    known = {service.name for service in layout.services if service.kind != "other"} | {"redis"}
    others = [service.name for service in layout.services if service.name not in known]
    if others:
        notes.append(
            f"These services have no stand-in: {files.some(others)}. `compose` can name a file that adds them."
        )
    if not (added := compose.services_in(layout.root / OVERRIDE)):
        return {}
    called = {host for _, text in code.strings for host in re.findall(r"https?://([\w-]+(?::\d+)?)(?![\w.-])", text)}
    names = {service.name for service in added if service.kind != "airflow"} - {"source"}
    hosts = {host: {"service": True} for host in sorted(called) if host.partition(":")[0] in names}
    return {"compose": OVERRIDE, "hosts": hosts}


def look(root: Path) -> Findings:
    root = root.resolve()
    notes: list[str] = []
    paths = list(files.walk(root, ".py", ".yaml", ".yml", ".json", ".sh"))
    layout = layouts.find(root, paths, compose.by_file(root, paths, notes), notes)
    added = image_additions(layout, notes)

    # What the project publishes can go into [env]. What tasks see also comes from private files.
    published = added.environment | {k: v for service in layout.airflow for k, v in service.environment.items()}
    private = variables.shareable(layout.home / ".env")
    private |= {name: value for service in layout.airflow for name, value in service.from_files.items()}
    environment = {"AIRFLOW_HOME": HOME} | private | published
    names, given = object_files(layout, paths, notes)
    as_variables = {f"AIRFLOW_VAR_{variable.key.upper()}": variable.value for variable in given.variables}
    by_target, code = folders_and_code(layout, added, as_variables | environment, notes)

    keys: dict[str, Any] = {
        "folders": layouts.entries(layout, by_target),
        "queues": sorted(code.queues),
        "objects": names,
    }
    for key, name in (
        ("dags", layout.dags and layout.name(layout.dags)),
        ("plugins", by_target.get(f"{HOME}/plugins")),
    ):
        if name and name != key and os.path.isdir(root / name):
            keys[key] = name
    for key in ("folders", "queues"):
        if keys[key]:
            notes.append(f"{key.capitalize()}: {files.some(keys[key])}.")

    scripts = [path for path in paths if path.suffix == ".sh"]
    defined = [*given.connections, *defined_connections(layout, environment, scripts)]
    tops = [root / name for name in by_target.values()] + files.listed(layout.dags)
    profiles = [path for path in paths if path.name == "profiles.yml" and any(map(path.is_relative_to, tops))]
    found, public = stand_ins.find(layout, code, environment, defined, profiles, notes)
    keys |= found
    has_s3 = any(value.startswith("s3") for value in keys["stand_ins"].values())
    keys |= packages.find(layout, added, code, notes, has_s3=has_s3)
    replaced = {f"AIRFLOW_CONN_{conn_id.upper()}" for conn_id in (*keys["stand_ins"], "warehouse")}
    # A sandbox has no .env, so it needs [env] for the variables by which code finds a stand-in.
    wanted = {name: value for name, value in private.items() if variables.leads_to(value, public)} | published
    keys["env"] = variables.for_lab({name: wanted[name] for name in wanted if name not in replaced}, public, notes)
    if left := [name for service in layout.airflow for name in service.from_files if name not in wanted]:
        notes.append(f"From the services' env_file, these are not copied. The lab reads only .env: {files.some(left)}.")
    keys |= own_services(layout, code, notes)

    if code.unreadable:
        unreadable = (str(path.relative_to(root)) for path in code.unreadable)
        notes.append(f"Passed over, since this Python cannot parse them: {files.some(unreadable)}.")
    if startup := layout.first("startup/startup.sh", "startup_script/startup.sh"):
        notes.append(f"{layout.name(startup)} is not run. Put what it exports under [env].")
    if layout.first("config/airflow.cfg"):
        notes.append("config/airflow.cfg is not read. Put settings that DAGs need under [env].")
    return Findings({key: keys[key] for key in (*ORDER, *ORDER_OF_DATA) if keys.get(key)}, list(dict.fromkeys(notes)))
