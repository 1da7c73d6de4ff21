"""Rewrites the project's own Compose files for a sandbox.

It keeps only keys that are known to be safe, so that no port, network, socket, device or existing volume gets in.
Every mount is of a copy.
"""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from airflow_lab.cluster.wiring import SERVICES
from airflow_lab.errors import LabError, unknown
from airflow_lab.project import config, mounts
from airflow_lab.project.folder import Project

SAFE_KEYS = (
    *("image", "command", "entrypoint", "environment", "user", "working_dir", "tmpfs", "tty", "stdin_open", "init"),
    *("restart", "healthcheck", "shm_size", "mem_limit", "stop_signal", "stop_grace_period", "platform", "ulimits"),
)
ALWAYS = {
    "security_opt": ["no-new-privileges"],
    # Other log drivers send to a server.
    "logging": {"driver": "json-file", "options": {"max-size": "5m", "max-file": "2"}},
}


@dataclass
class Rewritten:
    documents: list[dict[str, Any]] = field(default_factory=list)
    copies: dict[Path, Path] = field(default_factory=dict)
    """Each mounted file or folder, and where the sandbox needs its copy."""
    left_behind: list[str] = field(default_factory=list)

    @property
    def services(self) -> set[str]:
        return {name for document in self.documents for name in document["services"]}


def declared_services(project: Project) -> set[str]:
    return {config.split_address(name)[0] for name, host in project.config.hosts.items() if host.service}


class Rewriter:
    def __init__(self, origin: Project, root: Path) -> None:
        self.origin, self.root = origin, root
        self.declared = declared_services(origin)
        self.result = Rewritten()

    def add(self, path: Path) -> None:
        name = self.origin.name_of(path)
        # A sandbox's own files hold only what was carried into it.
        whole = self.origin.is_sandbox or not {name, path.name}.isdisjoint(self.origin.config.carry)
        services, volumes = {}, set[str]()
        for service, given in mounts.read_compose(self.origin, path)["services"].items():
            if service not in (*SERVICES, *self.origin.config.stand_in_services, *self.declared):
                self.result.left_behind.append(f"the service {service}")
                continue
            if "extends" in given:
                raise LabError(f"{name}: a sandbox cannot follow `extends` in {service}. Write its keys out.")
            services[service] = self.keys(service, given, whole=whole)
            entries = (self.volume(entry, volumes, whole=whole) for entry in given.get("volumes") or ())
            services[service]["volumes"] = [entry for entry in entries if entry]
        # Without their options, volumes are new and empty: `external`, `name` and `device` lead to existing data.
        # Compose 1 takes a file with no services for one of its oldest format.
        if services:
            self.result.documents.append({"services": services, "volumes": {volume: {} for volume in sorted(volumes)}})

    def keys(self, service: str, given: dict[str, Any], *, whole: bool) -> dict[str, Any]:
        """What a file adds to the lab's own services is often a secret, so that comes only if the file is carried."""
        kept = {key: given[key] for key in SAFE_KEYS if key in given} if whole or service in self.declared else {}
        if service in self.declared and "build" in given:
            build = given["build"] if isinstance(given["build"], dict) else {"context": given["build"]}
            kept["build"] = build | {"context": str(mounts.compose_folder(self.origin) / build.get("context", "."))}
        if whole and "env_file" in given:
            files = (one["path"] if isinstance(one, dict) else one for one in config.listed(given["env_file"]))
            kept["env_file"] = [str(mounts.compose_folder(self.origin) / file) for file in files]
        if secret := [key for key in ("environment", "env_file") if key in given and key not in kept]:
            self.result.left_behind.append(f"the {secret[0]} of {service}")
        if service in self.declared and not any(service in one["services"] for one in self.result.documents):
            kept |= ALWAYS
        return kept

    def volume(self, entry: Any, volumes: set[str], *, whole: bool) -> Any:
        """The entry of `volumes:` as the sandbox may have it, or None."""
        if mount := mounts.as_mount(self.origin, entry):
            return self.copy_of(mount, whole=whole)
        source = entry.get("source", "") if isinstance(entry, dict) else entry.partition(":")[0] if ":" in entry else ""
        if "$" in str(entry) or (isinstance(entry, dict) and entry.get("type") not in ("volume", "tmpfs")):
            self.result.left_behind.append(f"the mount {source or entry}")
            return None
        if source:
            volumes.add(source)
        return entry

    def copy_of(self, mount: mounts.Mount, *, whole: bool) -> dict[str, Any] | None:
        asked = whole or not {mount.written_as, str(mount.source), mount.target}.isdisjoint(self.origin.config.carry)
        is_special = mount.source.exists() and not (mount.source.is_dir() or mount.source.is_file())
        if mounts.is_inside(self.origin, mount) and not is_special:
            copy = self.root / mount.source.relative_to(self.origin.root)
        elif asked and mount.source.exists() and not is_special and not self.root.is_relative_to(mount.source):
            copy = self.root / "carried" / hashlib.sha256(bytes(mount.source)).hexdigest()[:8] / mount.source.name
        else:
            self.result.left_behind.append(f"the mount {mount.written_as}")
            return None
        self.result.copies[mount.source] = copy
        return replace(mount, source=Path(str(copy).replace("$", "$$"))).as_compose()


def rewrite(origin: Project, root: Path) -> Rewritten:
    """`root` is the sandbox's folder."""
    rewriter = Rewriter(origin, root)
    for path in origin.existing(origin.config.compose):
        rewriter.add(path)
    for name in rewriter.declared - rewriter.result.services:
        files = origin.existing(origin.config.compose)
        known = {service for path in files for service in mounts.read_compose(origin, path)["services"]}
        raise config.mistake(("hosts", name), f"service = true, but: {unknown('Compose service', name, known)}")
    return rewriter.result
