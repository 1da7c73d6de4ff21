"""Builds the images. Each is tagged by its inputs, so labs with the same inputs share it."""

import hashlib
import io
import os
import re
import ssl
import subprocess
import tarfile
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.cluster import base_image, engine
from airflow_lab.errors import LabError
from airflow_lab.files import cache_folder, read_text, turn
from airflow_lab.reporting import Reporter

PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
BUILD_SECONDS = 3600


@dataclass(frozen=True)
class Images:
    core: str
    airflow: str


@dataclass(frozen=True)
class Recipe:
    """What a project wants in its image."""

    root: Path
    requirements: Path | None
    dbt: bool


def read(path: Path) -> bytes:
    """The same bytes however an editor or git ended the lines."""
    return read_text(path).encode()


def tag(name: str, files: dict[str, bytes]) -> str:
    return f"{name}:{hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:12]}"


def ensure(folder: Path, recipe: Recipe, reporter: Reporter) -> Images:
    paths = [folder / "Dockerfile", *folder.glob("locks/*.txt"), *folder.glob("postgres/*.sh")]
    files = {path.relative_to(folder).as_posix(): read(path) for path in paths if recipe.dbt or path.name != "dbt.txt"}
    core = airflow = tag("airflow-lab-core", files)
    lines = read(recipe.requirements).splitlines() if recipe.requirements else []
    if packages := [line for line in map(bytes.strip, lines) if line and not line.startswith(b"#")]:
        files["requirements.txt"] = b"\n".join(packages)
        airflow = tag("airflow-lab", files)
    images = Images(core, airflow)
    if all(map(engine.has_image, {core, airflow})):
        return images
    with turn(cache_folder() / "build.lock", "another lab's image build", reporter):
        if not engine.has_image(core):
            engine.require_room(recipe.root, engine.LEAST_DISK_TO_BUILD)
            base = base_image.ensure(reporter)
            reporter.say("Building the lab's image. This takes a few minutes, once.")
            build(core, "core", files, {"BASE": base}, reporter)
        if not engine.has_image(airflow):
            reporter.say("Building in the project's packages.")
            build(airflow, "airflow", files | {"Dockerfile": on_top_of(core, files["Dockerfile"])}, {}, reporter)
    return images


def on_top_of(core: str, dockerfile: bytes) -> bytes:
    """The later stages alone, on the tagged image: Docker's layer cache may be gone or differ."""
    return f"FROM {core} AS core\n".encode() + dockerfile[dockerfile.index(b"FROM core") :]


def host_certificates() -> bytes:
    named = [os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")]
    bundles = {Path(name) for name in (*named, ssl.get_default_verify_paths().cafile) if name}
    import certifi

    return b"\n".join(path.read_bytes() for path in sorted({*bundles, Path(certifi.where())}) if path.is_file())


def build(name: str, stage: str, files: dict[str, bytes], arguments: dict[str, str], reporter: Reporter) -> None:
    command = ["docker", "build", "--force-rm", "--tag", name, "--target", stage]
    command += [f"--build-arg={key}={value}" for key, value in arguments.items()]
    proxies = [proxy for proxy in PROXIES if os.environ.get(proxy)]
    command += [f"--build-arg={proxy}" for proxy in proxies]
    if proxies:
        # A proxy often listens on the host's loopback.
        command.append("--network=host")
    with tempfile.TemporaryFile() as context:
        with tarfile.open(fileobj=context, mode="w") as archive:
            for path, content in (files | {"host-ca.crt": host_certificates()}).items():
                entry = tarfile.TarInfo(path)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        context.seek(0)
        output: list[str] = []
        with subprocess.Popen(
            [*command, "-"], stdin=context, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process:
            deadline = threading.Timer(BUILD_SECONDS, process.kill)
            deadline.daemon = True
            deadline.start()
            for line in process.stdout or ():
                output.append(re.sub(r"\x1b\[[0-9;]*m", "", line).rstrip())
                if found := re.match(r"Step (\d+/\d+) : RUN|#\d+ \[\w+ +(\d+/\d+)\] RUN", line):
                    reporter.waiting(f"Building {name}, step {found[1] or found[2]}")
            deadline.cancel()
    if process.returncode:
        raise LabError(explain(stage, output))


def explain(stage: str, output: list[str]) -> str:
    noise = ("Step ", " ---> ", "Removing intermediate", "The command '", "Sending build", "DEPRECATED", "      ")
    last = "\n".join([line for line in output if line and not line.startswith(noise)][-20:])
    if stage == "core":
        return f"{last}\nThe image did not build. Check the network, HTTPS_PROXY and SSL_CERT_FILE, then try again."
    return (
        f"{last}\nThe project's packages cannot be installed beside the versions that Airflow "
        "holds. Correct or loosen the line named above. The lab is as it was."
    )
