"""The Debian image that everything is built on, also where no registry can be reached."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from airflow_lab.cluster import engine
from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter

OFFICIAL = "debian:trixie-slim"
BOOTSTRAPPED = "airflow-lab-base:trixie"
ADVICE = (
    f"Pull {OFFICIAL} on another machine and bring it here with `docker save` and `docker load`, "
    "or run this once as root on Debian or Ubuntu, where the lab can build a base itself."
)


def ensure(reporter: Reporter) -> str:
    for name in (OFFICIAL, BOOTSTRAPPED):
        if engine.has_image(name):
            return name
    reporter.waiting(f"Pulling {OFFICIAL}")
    if engine.run("pull", OFFICIAL, timeout=900).returncode == 0:
        return OFFICIAL
    if os.getuid() != 0 or not (shutil.which("debootstrap") or shutil.which("apt-get")):
        raise LabError(f"{OFFICIAL} is not on this machine and cannot be pulled. {ADVICE}")
    reporter.say(f"{OFFICIAL} cannot be pulled. Building {BOOTSTRAPPED} with debootstrap; nothing is installed here.")
    # Not /tmp, which is often mounted so that nothing in it may run.
    with tempfile.TemporaryDirectory(prefix="airflow-lab-base-", dir="/var/tmp") as folder:
        bootstrap(Path(folder))
    return BOOTSTRAPPED


def step(folder: Path, *command: str, **environment: str) -> None:
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=1800
    )
    if result.returncode:
        output = "\n".join((result.stdout + result.stderr).splitlines()[-5:])
        raise LabError(f"Building the base image failed in {Path(command[0]).name}:\n{output}\n{ADVICE}")


def bootstrap(folder: Path) -> None:
    program, environment = "debootstrap", {}
    if not shutil.which(program):
        # Package lists of our own, so that the host's stay as they are.
        (folder / "lists" / "partial").mkdir(parents=True)
        apt = ("apt-get", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}")
        # One unreachable repository fails `update`, and Debian's own is enough.
        subprocess.run([*apt, "update"], capture_output=True, timeout=600)
        step(folder, *apt, "download", "debootstrap")
        step(folder, "dpkg-deb", "-x", str(next(folder.glob("debootstrap*.deb"))), "tool")
        program = str(folder / "tool/usr/sbin/debootstrap")
        environment = {"DEBOOTSTRAP_DIR": str(folder / "tool/usr/share/debootstrap")}
    # In its own mount namespace, a bootstrap that is killed leaves nothing mounted on the host.
    step(folder, "unshare", "--mount", program, "--variant=minbase", "trixie", "root", **environment)
    root = folder / "root"
    # As in the official image: installing a server must not start it.
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    root.chmod(0o755)
    unwanted = ("var/cache/apt/archives/*.deb", "var/lib/apt/lists/*_*", "usr/share/doc/*", "usr/share/locale/*")
    step(folder, "tar", "-C", "root", *(f"--exclude=./{path}" for path in unwanted), "-cf", "root.tar", ".")
    engine.docker("import", str(folder / "root.tar"), BOOTSTRAPPED, timeout=600)
