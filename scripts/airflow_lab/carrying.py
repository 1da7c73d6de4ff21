"""What a disposable lab takes along of the user's settings.

Nothing that could reach beyond it, unless `carry` in dags/drills.toml names it.
"""

import hashlib
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from airflow_lab import settings
from airflow_lab.docker.compose import SERVICES
from airflow_lab.errors import LabError
from airflow_lab.home import Home
from airflow_lab.mirroring import mirror

OVERRIDE = "compose.override.yaml"
SAFE = re.compile(r"AIRFLOW__.*|AIRFLOW_VAR_.*|LAB_RETRY_DELAY|LAB_WORKER_MEMORY|TAXI_SOURCE_URL|PIPELINES_.*|TZ")
REACHING = re.compile(
    r"AIRFLOW__(DATABASE|SECRETS|SMTP|EMAIL|METRICS|TRACES|SENTRY|OPENLINEAGE|COMMON_IO|LINEAGE)__.*"
    r"|AIRFLOW__.*(REMOTE|_URL|_CONN|BACKEND|BUNDLE_CONFIG).*"
)
LEFT_BEHIND = ("ports", "container_name", "volumes_from", "extends")
OWN = {*settings.USUAL_PORTS, *settings.PASSWORDS, "LAB_WORKERS"}


class OverrideLoader(yaml.SafeLoader):
    """Reads past Compose's own tags, such as !override."""


OverrideLoader.add_multi_constructor(
    "!",
    lambda loader, _, node: getattr(loader, f"construct_{node.id}")(node, *([True] if node.id != "scalar" else [])),
)


def carried_settings(origin: Home, carry: list[str]) -> tuple[dict[str, str], list[str]]:
    """The settings to take along, and the names of those left behind."""
    asked = {*carry, *(f"AIRFLOW_CONN_{name.upper()}" for name in carry)} - {"AIRFLOW_CONN_WAREHOUSE"}
    given = {line.key: line.value or "" for line in settings.lines(origin) if line.key and line.key not in OWN}
    kept = {
        name: value
        for name, value in given.items()
        if name in asked or (SAFE.fullmatch(name) and not REACHING.fullmatch(name))
    }
    return kept, sorted(given.keys() - kept.keys())


def as_bind(origin: Home, mount: Any) -> dict[str, Any] | None:
    """A mount of a host path in Compose's long form, with its path made absolute."""
    if isinstance(mount, str) and mount.startswith((".", "/", "~")) and ":" in mount:
        source, target, *options = mount.split(":")
        mount = {"type": "bind", "source": source, "target": target, "read_only": "ro" in ",".join(options).split(",")}
    if not isinstance(mount, dict) or mount.get("type") != "bind":
        return None
    return mount | {"source": str((origin.compose / Path(mount["source"]).expanduser()).resolve())}


def copied(origin: Home, home: Home, bind: dict[str, Any]) -> dict[str, Any]:
    """The same mount, of a copy inside the disposable lab. A trial must never write to the user's own folder."""
    source = Path(bind["source"])
    if source.is_relative_to(origin.data):
        # A drill copies data/ itself, and the fixture starts with an empty one.
        copy = home.data / source.relative_to(origin.data)
        copy.mkdir(parents=True, exist_ok=True)
    else:
        copy = home.root / "mounts" / hashlib.sha256(bytes(source)).hexdigest()[:12]
        if source.is_file():
            copy.parent.mkdir(exist_ok=True)
            shutil.copy2(source, copy)
        else:
            mirror(source, copy)
    return bind | {"source": str(copy)}


def carried_override(origin: Home, home: Home, *, whole: bool) -> dict[str, Any]:
    """By default, only read-only mounts. Never ports or names, which would collide, nor the user's own volumes."""
    try:
        document = yaml.load((origin.compose / OVERRIDE).read_bytes(), OverrideLoader) or {}
    except yaml.YAMLError as error:
        raise LabError(f"compose/{OVERRIDE} is not valid YAML: {error}") from None
    services = {}
    for name, service in (document.get("services") or {}).items():
        mounts = [(as_bind(origin, mount), mount) for mount in (service or {}).get("volumes") or []]
        binds = [bind for bind, _ in mounts if bind and not Path(bind["source"]).is_socket()]
        if whole:
            services[name] = {key: value for key, value in service.items() if key not in LEFT_BEHIND}
            # A mount with a variable in it could turn out to be any folder.
            named = [mount for bind, mount in mounts if not bind and "$" not in str(mount)]
            services[name]["volumes"] = [copied(origin, home, bind) for bind in binds] + named
        elif name in SERVICES:
            services[name] = {"volumes": [copied(origin, home, bind) for bind in binds if bind.get("read_only")]}
    # Without their options, volumes are new and empty: `external`, `name` and `device` lead to existing data.
    volumes = {"volumes": {name: {} for name in document.get("volumes") or ()}}
    return (document | volumes if whole else {}) | {"services": services}
