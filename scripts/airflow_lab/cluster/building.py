"""Names an image by its inputs, and builds it from a Dockerfile."""

import hashlib
import io
import re
import subprocess
import tarfile
import tempfile
import threading
from collections.abc import Callable, Mapping

from airflow_lab.cluster import network
from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter

BUILD_SECONDS = 3600
NETWORK_ADVICE = "Check the network, HTTPS_PROXY and SSL_CERT_FILE, then try again."


def tag(name: str, files: Mapping[str, bytes]) -> str:
    """`name:` and a hash of the inputs. Labs that have the same inputs share the image."""
    digest = hashlib.sha256()
    for path, content in sorted(files.items()):
        digest.update(f"{path!r} {len(content)}\n".encode())
        digest.update(content)
    return f"{name}:{digest.hexdigest()[:12]}"


def build(name: str, stage: str, files: Mapping[str, bytes], arguments: Mapping[str, str], reporter: Reporter) -> None:
    """Builds a stage of `files["Dockerfile"]`. The context is `files` and the host's authorities, as host-ca.crt."""
    command = ["docker", "build", "--force-rm", "--tag", name, "--target", stage, *network.options()]
    command += [f"--build-arg={key}={value}" for key, value in arguments.items()]
    command += [f"--build-arg={proxy}" for proxy in network.shell_proxies()]

    def watch(line: str) -> None:
        if found := re.match(r"Step (\d+/\d+) : RUN|#\d+ \[[\w ]*?(\d+/\d+)\] RUN", line):
            reporter.waiting(f"Building {name}, step {found[1] or found[2]}")

    status, output = feed([*command, "-"], {**files, "host-ca.crt": network.certificates()}, watch)
    if status:
        raise LabError(f"{cause(output)}\nThe image {name} did not build. {NETWORK_ADVICE}")


def feed(command: list[str], files: Mapping[str, bytes], watch: Callable[[str], None]) -> tuple[int, list[str]]:
    """Runs a command with the files as a tar archive on its input. Returns its exit status and its lines."""
    output = []
    with tempfile.TemporaryFile() as context:
        with tarfile.open(fileobj=context, mode="w") as archive:
            for path, content in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(content)
                entry.mode = 0o755 if content.startswith(b"#!") else 0o644
                archive.addfile(entry, io.BytesIO(content))
        context.seek(0)
        with subprocess.Popen(
            command, stdin=context, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
        ) as process:
            deadline = threading.Timer(BUILD_SECONDS, process.kill)
            deadline.daemon = True
            deadline.start()
            try:
                for line in process.stdout or ():
                    output.append(re.sub(r"\x1b\[[0-9;]*m", "", line).rstrip())
                    watch(output[-1])
            except BaseException:
                process.kill()
                raise
            finally:
                deadline.cancel()
    return process.returncode, output


def cause(output: list[str]) -> str:
    """The last lines that the failed step wrote, without what either of Docker's builders adds."""
    # BuildKit ends with a summary and an excerpt of the Dockerfile, which would push the cause out of sight.
    if "------" in output:
        output = output[: output.index("------")]
    noise = ("Step ", " ---> ", "Removing intermediate", "The command '", "Sending build", "DEPRECATED", " " * 12)
    lines = [re.sub(r"^#\d+ (\d+\.\d+ )?", "", line) for line in output if not line.startswith(noise)]
    return "\n".join([line for line in lines if line][-20:])
