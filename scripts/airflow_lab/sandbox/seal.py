"""The Compose document that seals a sandbox: a network with no way out, and a gateway that answers every name."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network, ip_network
from pathlib import Path
from typing import Any

from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole

GATEWAY = "gateway"
OUTSIDE = "outside"
LABEL = "airflow-lab.seal"
# The gateway's own ports lie above those that Linux hands out, and away from any that a DAG is likely to call.
CONTROL_PORT = 61900
# Docker's own choices lie elsewhere.
SUBNETS = tuple(IPv4Network("10.208.0.0/12").subnets(new_prefix=21))
RUNTIME = "/opt/lab/cluster/runtime"
BUNDLE = "/opt/lab/sandbox-ca.crt"

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "PIP_CERT",
)
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
ENVIRONMENT = {
    "LAB_SEALED": "1",
    **dict.fromkeys(BUNDLE_VARIABLES, BUNDLE),
    # Docker hands its own proxy to every container, and no proxy can be reached from here.
    **dict.fromkeys(PROXY_VARIABLES, ""),
    # Cloud SDKs that have no keys would ask a metadata address for some.
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    # Telemetry would show up as calls that the DAG made.
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "false",
    "AIRFLOW__DAG_FACTORY__ENABLE_TELEMETRY": "false",
    "GX_ANALYTICS_ENABLED": "false",
    "GE_USAGE_STATS": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
# In an env file, so that any `environment` entry wins over them.
DEFAULTS = "AWS_ACCESS_KEY_ID=sandbox\nAWS_SECRET_ACCESS_KEY=sandbox-has-no-key\n"


@dataclass(frozen=True)
class Forward:
    """A port on the host's 127.0.0.1 that leads to a sealed service."""

    host_port: int | str
    """A number, or a variable for Compose to fill in."""
    service: str
    port: int


@dataclass(frozen=True)
class SealFiles:
    """What the seal keeps in a sandbox's folder. No other container may be given a mount that includes it."""

    sandbox: Path

    @property
    def root(self) -> Path:
        return self.sandbox.resolve() / "seal"

    @property
    def gateway(self) -> Path:
        """Only the gateway sees this folder."""
        return self.root / "gateway"

    @property
    def settings(self) -> Path:
        return self.gateway / "settings.json"

    @property
    def label(self) -> str:
        return digest(str(self.root))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def seal(
    folder: Path,
    *,
    services: Iterable[str],
    direct: Mapping[str, str],
    image: str,
    runtime: Path,
    user: str,
    forwards: Iterable[Forward] = (),
) -> dict[str, Any]:
    """Writes the seal's files under `folder`, and returns the Compose document to apply last.

    Compose only adds to what earlier files say. So the caller must have removed the services' other networks
    and `network_mode`, and must name every service.

    Args:
        folder: The sandbox's folder.
        services: Every Compose service of the sandbox, except the gateway.
        direct: Names that lead straight to a Compose service, even before a policy is set.
        image: The image that tasks run in. The gateway runs in it too.
        runtime: The folder that holds `lab_runtime`.
        user: The `uid:gid` that the gateway runs as.
        forwards: The ports to publish.
    """
    services, forwards, files = sorted(services), list(forwards), SealFiles(folder)
    if GATEWAY in services:
        raise LabError(f"A sandbox needs the name {GATEWAY!r} for a service of its own. Rename that Compose service.")
    # The containers' user may not be ours, so the inner folders are open. The outer one keeps other users out.
    modes = {files.root: 0o700, files.gateway: 0o755, files.gateway / "replies": 0o755}
    for path, mode in (modes | {files.gateway / "recorded": 0o777}).items():
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(mode)
    earlier = json.loads(files.settings.read_text()) if files.settings.exists() else {}
    subnet = free_subnet(files.label, earlier.get("subnet"))
    authority = _authority(files, image, runtime, user)
    ports = {CONTROL_PORT + 1 + number: forward for number, forward in enumerate(forwards)}
    settings = {
        "subnet": str(subnet),
        "router": str(subnet[1]),
        "address": str(subnet[2]),
        "claimed": str(list(subnet.subnets())[1]),
        "services": services,
        "direct": {name.lower(): service for name, service in direct.items()},
        "forwards": [[port, forward.service, forward.port] for port, forward in ports.items()],
        "control_port": CONTROL_PORT,
        "user": user,
        "token": earlier.get("token") or secrets.token_hex(16),
        "authority_key": authority["key"],
    }
    settings_text = json.dumps(settings, indent=1, sort_keys=True)
    bundle = authority["certificate"] + authority["roots"]
    write_whole(files.settings, settings_text, 0o644)
    write_whole(files.root / "resolv.conf", f"nameserver {subnet[2]}\noptions timeout:4 attempts:2\n", 0o644)
    write_whole(files.root / "bundle.crt", bundle, 0o644)
    write_whole(files.root / "defaults.env", DEFAULTS)

    def sealed() -> dict[str, Any]:
        return {
            "env_file": [_escaped(files.root / "defaults.env")],
            "environment": dict(ENVIRONMENT),
            # Docker's own resolver still listens in the container, and some engines let it ask the host's.
            "dns": [str(subnet[2])],
            "volumes": [
                _mount(files.root / "resolv.conf", "/etc/resolv.conf"),
                *(_mount(files.root / "bundle.crt", target) for target in (BUNDLE, *authority["bundles"])),
            ],
            # A container keeps the mounted files that it started with, so Compose must replace it when they change.
            "labels": {f"{LABEL}.files": digest(f"{subnet} {bundle}")},
        }

    gateway = _gateway(files, image, runtime, ports) | {
        "networks": {"default": {"ipv4_address": str(subnet[2])}, OUTSIDE: {}},
        "labels": {LABEL: files.label, f"{LABEL}.files": digest(settings_text)},
    }
    return {
        "services": {name: sealed() for name in services} | {GATEWAY: gateway},
        "networks": {"default": _network(subnet, files.label), OUTSIDE: {}},
    }


def free_subnet(label: str, earlier: str | None = None) -> IPv4Network:
    """The subnet that this sandbox has or had, unless another network has taken it."""
    ids = engine.docker("network", "ls", "--quiet").split()
    taken = []
    # A network may be removed between the two calls; inspect then lists the others.
    for network in json.loads(engine.run("network", "inspect", *ids).stdout or "[]"):
        subnets = [ip_network(each["Subnet"], strict=False) for each in network["IPAM"]["Config"] or ()]
        subnets_v4 = [each for each in subnets if isinstance(each, IPv4Network)]
        if (network["Labels"] or {}).get(LABEL) == label:
            return subnets_v4[0]
        taken += subnets_v4
    # Each sandbox starts its search elsewhere, so two that start at once seldom choose the same.
    start = int(digest(label), 16) % len(SUBNETS)
    for subnet in (*([IPv4Network(earlier)] if earlier else ()), *SUBNETS[start:], *SUBNETS[:start]):
        if not any(subnet.overlaps(other) for other in taken):
            return subnet
    raise LabError("Docker's networks use all of 10.208.0.0/12, which sandboxes need. Run `docker network prune`.")


def _network(subnet: IPv4Network, label: str) -> dict[str, Any]:
    for_containers = list(subnet.subnets(new_prefix=24))[1]
    return {
        "internal": True,
        "enable_ipv6": False,
        # Otherwise the host has an address on this network, and its services can be reached.
        "driver_opts": {"com.docker.network.bridge.inhibit_ipv4": "true"},
        "ipam": {"config": [{"subnet": str(subnet), "ip_range": str(for_containers), "gateway": str(subnet[1])}]},
        "labels": {LABEL: label},
    }


def _gateway(files: SealFiles, image: str, runtime: Path, ports: Mapping[int, Forward]) -> dict[str, Any]:
    return {
        "image": image,
        "command": ["python", "-m", "lab_runtime.gateway"],
        "environment": {"PYTHONPATH": RUNTIME},
        # Root claims the addresses and opens the packet sockets; the process then becomes the lab's user.
        "user": "0:0",
        "cap_drop": ["ALL"],
        "cap_add": ["NET_ADMIN", "NET_RAW", "SETUID", "SETGID", "DAC_OVERRIDE"],
        "security_opt": ["no-new-privileges"],
        "sysctls": {"net.ipv4.ip_forward": "0", "net.ipv4.ip_unprivileged_port_start": "0"},
        # With this, Docker does not ask the outside about the name of a service that is down.
        "dns_opt": ["ndots:1"],
        "restart": "unless-stopped",
        "stop_signal": "SIGKILL",
        "logging": {"driver": "json-file", "options": {"max-size": "5m", "max-file": "2"}},
        "ports": [
            f"127.0.0.1::{CONTROL_PORT}",
            *(f"127.0.0.1:{forward.host_port}:{port}" for port, forward in ports.items()),
        ],
        "volumes": [_mount(runtime.resolve(), RUNTIME), _mount(files.gateway, "/opt/lab/gateway", read_only=False)],
    }


def _authority(files: SealFiles, image: str, runtime: Path, user: str) -> dict[str, Any]:
    """The sandbox's certificate authority, and where the image keeps its lists of authorities."""
    path = files.root / "authority.json"
    known: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    if known.get("image") != image:
        made = engine.docker(
            *("run", "--rm", "--network", "none", "--log-driver", "none", "--user", user),
            *("--env", f"PYTHONPATH={RUNTIME}", "--volume", f"{runtime.resolve()}:{RUNTIME}:ro"),
            *(image, "python", "-m", "lab_runtime.gateway.authority"),
        )
        kept = {name: known[name] for name in ("key", "certificate") if name in known}
        known = json.loads(made) | kept | {"image": image}
        write_whole(path, json.dumps(known))
    return known


def _escaped(path: Path) -> str:
    return str(path).replace("$", "$$")


def _mount(source: Path, target: str, *, read_only: bool = True) -> str:
    return f"{_escaped(source)}:{target}:{'ro' if read_only else 'rw'}"
