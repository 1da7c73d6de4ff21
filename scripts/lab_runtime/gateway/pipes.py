"""Joins two connections, without reading what they say."""

import asyncio
import socket
from contextlib import suppress

from lab_runtime.gateway.messages import CHUNK

CONNECT_SECONDS = 10


async def pipe(client: socket.socket, host: str, port: int) -> None:
    """Returns when both sides are done, or at once if the host cannot be reached."""
    loop = asyncio.get_running_loop()
    addresses = []
    with suppress(OSError, UnicodeError):
        addresses = await loop.getaddrinfo(host, port, family=socket.AF_INET, type=socket.SOCK_STREAM)
    for *_, address in addresses:
        with socket.socket() as server:
            server.setblocking(False)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A container that is killed says no goodbye.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            try:
                await asyncio.wait_for(loop.sock_connect(server, address), CONNECT_SECONDS)
            except OSError:
                continue
            try:
                async with asyncio.TaskGroup() as both:
                    both.create_task(_copy(client, server))
                    both.create_task(_copy(server, client))
            except* OSError:
                pass
            return


async def _copy(source: socket.socket, target: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(source, CHUNK):
        await loop.sock_sendall(target, data)
        # Neither call pauses while data flows freely, and other connections need their turn.
        await asyncio.sleep(0)
    target.shutdown(socket.SHUT_WR)
