"""Joins standard input and output to the debugpy of one `debug` command, so that the worker publishes no port."""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

STARTING_SECONDS = 300


def port_file(name: str) -> Path:
    return Path(f"/tmp/{name}.port")


def main() -> None:
    # An editor may attach while Airflow is still being imported.
    path, deadline = port_file(sys.argv[1]), time.monotonic() + STARTING_SECONDS
    while not (path.exists() and path.read_text()) and time.monotonic() < deadline:
        time.sleep(0.1)
    debugger = socket.create_connection(("127.0.0.1", int(path.read_text())))

    def from_editor() -> None:
        with suppress(OSError):
            while data := os.read(0, 65536):
                debugger.sendall(data)
            debugger.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=from_editor, daemon=True).start()
    with suppress(OSError):
        while data := debugger.recv(65536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
