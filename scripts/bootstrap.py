"""Brings .venv up to date with a lock file, then runs a command in it: `bootstrap.py tool|dev COMMAND...`.

Standard library only, and readable by old Pythons, so that it can say when Python is too old.
"""

import fcntl
import os
import sys
import zlib

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
VENV = os.path.join(ROOT, ".venv")
BIN = os.path.join(VENV, "bin")


def stamp(name: str, *inputs: str) -> str:
    """A file that exists once `name` was set up from these inputs, in this very folder."""
    digest = zlib.crc32(os.fsencode(ROOT))
    for path in inputs:
        with open(os.path.join(ROOT, path), "rb") as file:
            digest = zlib.crc32(file.read(), digest)
    return os.path.join(VENV, f".{name}-{digest:x}")


def run(*command: str, advice: str) -> None:
    import subprocess

    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit(f"Could not set up .venv. {advice}")


def install(group: str) -> None:
    python = os.path.join(BIN, "python")
    made = stamp("venv", "compose/locks/uv.txt")
    installed = stamp(group, f"scripts/locks/{group}.txt", "pyproject.toml")
    if os.path.exists(installed) and os.path.exists(python):
        return
    print("Setting up the Python environment in .venv", file=sys.stderr)
    network = "Check the network, HTTPS_PROXY and SSL_CERT_FILE, then try again."
    if not (os.path.exists(made) and os.path.exists(python)):
        run(sys.executable, "-m", "venv", "--clear", VENV, advice="On Debian or Ubuntu, install python3-venv.")
        run(python, "-m", "pip", "install", "-q", "-r", "compose/locks/uv.txt", advice=network)
        open(made, "w").close()
    uv = (os.path.join(BIN, "uv"), "pip", "install", "-q", "--compile-bytecode", "--python", python)
    run(*uv, "--require-hashes", "-r", f"scripts/locks/{group}.txt", advice=network)
    run(*uv, "--no-deps", "--no-build-isolation", "-e", ".", advice=network)
    open(installed, "w").close()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"airflow-lab needs Python 3.11 or later, and python3 is {sys.version.split()[0]}.")
    folder = os.open(ROOT, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    try:
        install(sys.argv[1])
    except KeyboardInterrupt:
        sys.exit(130)
    os.close(folder)
    os.environ["PATH"] = BIN + os.pathsep + os.environ["PATH"]
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
