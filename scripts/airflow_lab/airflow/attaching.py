"""Lets an editor's debugger reach a process in a worker, through a port on this machine's 127.0.0.1."""

import json
import select
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_lab.errors import LabError
from airflow_lab.hints import option
from airflow_lab.project import mounts
from airflow_lab.project.folder import Project

LOOPBACK = "127.0.0.1"


def launch_configuration(project: Project, port: int) -> dict[str, Any]:
    """An entry for "configurations" in VS Code's launch.json. Other debugpy clients take the same keys."""
    folders = [mount for mount in mounts.of_airflow(project) if not project.is_state(mount.source)]
    return {
        "name": "airflow-lab",
        "type": "debugpy",
        "request": "attach",
        "connect": {"host": LOOPBACK, "port": port},
        "pathMappings": [{"localRoot": str(mount.source), "remoteRoot": mount.target} for mount in folders],
    }


def invitation(project: Project, port: int) -> str:
    return (
        f'Add this to "configurations" in .vscode/launch.json, set breakpoints, and start it:\n'
        f"{json.dumps(launch_configuration(project, port), indent=2)}\n"
        f"Waiting for a debugger on {LOOPBACK}:{port}."
    )


@contextmanager
def forwarding(port: int, command: list[str]) -> Iterator[None]:
    """Inside the `with` block, each connection to the port becomes the input and output of a run of the command."""
    try:
        server = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise LabError(
            f"Cannot listen on port {port}: {error.strerror}. Give {option('listen')} another port."
        ) from None
    relays: list[subprocess.Popen[bytes]] = []
    over = threading.Event()

    def serve() -> None:
        while not over.is_set():
            if select.select([server], [], [], 0.1)[0]:
                with server.accept()[0] as editor:
                    ends = editor.fileno()
                    relays.append(subprocess.Popen(command, stdin=ends, stdout=ends, stderr=subprocess.DEVNULL))

    thread = threading.Thread(target=serve, daemon=True)
    with server:
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            for relay in relays:
                relay.kill()
                relay.wait()
