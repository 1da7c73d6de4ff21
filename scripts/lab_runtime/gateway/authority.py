"""The sandbox's own certificate authority, which lets the gateway answer HTTPS under any name.

The host runs this module once, in a container with no network, to make the authority.
"""

import json
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

ISSUER = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "airflow-lab sandbox")])
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
HOST_BUNDLE = Path("/opt/lab/host-ca.crt")


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    # Valid for long in both directions, since a drill may move a task's clock.
    now, margin = datetime.now(UTC), timedelta(days=3650)
    return x509.CertificateBuilder(
        ISSUER, subject, key.public_key(), x509.random_serial_number(), now - margin, now + margin
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def create() -> tuple[str, str]:
    """A new authority's key and certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _draft(ISSUER, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    return _pem(key).decode(), certificate.public_bytes(Encoding.PEM).decode()


@lru_cache(maxsize=256)
def server_context(authority_key: str, name: str) -> ssl.SSLContext:
    signer = load_pem_private_key(authority_key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name[:64])]), key)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    with tempfile.NamedTemporaryFile() as file:
        file.write(_pem(key) + certificate.public_bytes(Encoding.PEM))
        file.flush()
        context.load_cert_chain(file.name)
    return context


def ordinary_roots() -> str:
    """The image's authorities, and those of the machine that built it, such as a company's."""
    return "\n".join(path.read_text(errors="ignore") for path in (SYSTEM_BUNDLE, HOST_BUNDLE) if path.exists())


def main() -> None:
    key, certificate = create()
    # certifi, botocore and others bring a list of authorities of their own.
    packaged = Path("/opt/venv").glob("*/lib/python*/site-packages/*/cacert*")
    bundles = [str(SYSTEM_BUNDLE), *sorted(str(path) for path in packaged if path.suffix in (".pem", ".txt"))]
    print(json.dumps({"key": key, "certificate": certificate, "roots": ordinary_roots(), "bundles": bundles}))


if __name__ == "__main__":
    main()
