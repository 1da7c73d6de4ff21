"""Postgres listens on one port. This passes on the host's port, and any other that a project has hard-coded."""

import os
import socket
from contextlib import suppress
from threading import Thread

import network

POSTGRES_PORT = 5432
# Postgres sees a forwarded connection come from one of these addresses, and its login rules go by that.
FROM_CLUSTER = "127.0.0.1"
FROM_OUTSIDE = "127.0.0.2"


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(256 * 1024):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def forward(client: socket.socket, origin: str) -> None:
    postgres = ("127.0.0.1", POSTGRES_PORT)
    with client, suppress(OSError), socket.create_connection(postgres, source_address=(origin, 0)) as server:
        replies = Thread(target=copy, args=(server, client))
        replies.start()
        copy(client, server)
        replies.join()


def serve(listener: socket.socket, *, for_cluster: bool) -> None:
    while True:
        client, (peer, _) = listener.accept()
        origin = FROM_CLUSTER if for_cluster and network.is_in_cluster(peer) else FROM_OUTSIDE
        Thread(target=forward, args=(client, origin)).start()


def main() -> None:
    for port in set(map(int, os.environ["LAB_CLUSTER_PORTS"].split())) - {POSTGRES_PORT}:
        Thread(target=serve, args=[socket.create_server(("", port))], kwargs={"for_cluster": True}).start()
    # Whoever uses this port counts as outside, also a sandbox's gateway, which is itself in the cluster.
    serve(socket.create_server(("", int(os.environ["LAB_PORT_FOR_HOST"]))), for_cluster=False)


if __name__ == "__main__":
    main()
