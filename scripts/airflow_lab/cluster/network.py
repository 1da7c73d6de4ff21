"""What a build takes from the host so that it can download: trusted authorities and proxies."""

import hashlib
import json
import os
import re
import ssl
from pathlib import Path

PROXIES = tuple(
    name for kind in ("http", "https", "ftp", "all", "no") for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY")
)


def certificates() -> bytes:
    """The authorities that the host trusts, in one order however they were found."""
    named = [os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")]
    bundles = {Path(name) for name in (*named, ssl.get_default_verify_paths().cafile) if name and os.path.isfile(name)}
    text = b"\n".join(path.read_bytes() for path in bundles).replace(b"\r", b"")
    found = re.findall(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text)
    return b"".join(certificate + b"\n" for certificate in sorted(set(found)))


def fingerprint() -> str:
    return hashlib.sha256(certificates()).hexdigest()[:12]


def shell_proxies() -> dict[str, str]:
    return {name: os.environ[name] for name in PROXIES if os.environ.get(name)}


def docker_proxies() -> dict[str, str]:
    """Those that Docker's own settings give to every container."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        by_daemon = json.loads(path.read_bytes()).get("proxies") or {}
    except (OSError, ValueError):
        return {}
    chosen = by_daemon.get(os.environ.get("DOCKER_HOST")) or by_daemon.get("default") or {}
    found = {name: chosen.get(name.lower().replace("_proxy", "Proxy")) for name in PROXIES}
    return {name: value for name, value in found.items() if value}


def options() -> list[str]:
    """For `docker build` and `docker run`. A proxy often listens on the host's loopback."""
    return ["--network=host"] if shell_proxies() else []


def without_logins(text: str) -> str:
    """For messages and tags: every address in the text, without its user and password."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
