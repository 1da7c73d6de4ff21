"""Makes the image trust the authorities that the host trusts, such as a company's proxy: `trust.py BUNDLE`."""

import re
import subprocess
import sys
from pathlib import Path

DEBIANS = Path("/usr/share/ca-certificates")
HOSTS = Path("/usr/local/share/ca-certificates/host")


def certificates(path: Path) -> set[bytes]:
    """Each one without its white space, since bundles wrap their lines differently."""
    bodies = re.findall(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----", path.read_bytes())
    return {b"".join(body.split()) for body in bodies}


def main(bundle: Path) -> None:
    # Clients read the whole store for each connection, so nothing goes in twice.
    known = {body for path in DEBIANS.rglob("*.crt") for body in certificates(path)}
    wanted = {}
    for number, body in enumerate(sorted(certificates(bundle) - known)):
        lines = re.findall(rb".{1,64}", body)
        pem = b"\n".join([b"-----BEGIN CERTIFICATE-----", *lines, b"-----END CERTIFICATE-----\n"])
        wanted[HOSTS / f"host-{number}.crt"] = pem
    present = {path: path.read_bytes() for path in HOSTS.glob("*.crt")}
    if wanted == present:
        return
    HOSTS.mkdir(parents=True, exist_ok=True)
    for path in present:
        path.unlink()
    for path, pem in wanted.items():
        path.write_bytes(pem)
    subprocess.run(["update-ca-certificates"], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
