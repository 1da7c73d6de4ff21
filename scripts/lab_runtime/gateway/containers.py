"""The other containers of the sandbox: where they are, and which of their tasks holds a connection."""

import asyncio
import json
import re
import socket
import time
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from lab_runtime import callers
from lab_runtime.gateway import dns

DOCKER_RESOLVER = ("127.0.0.11", 53)
PATIENCE = 3


class Containers:
    def __init__(self, subnet: IPv4Network, services: list[str]) -> None:
        self.subnet = subnet
        self.services = services
        self._service_at: dict[str, str] = {}
        self._listed = 0.0

    async def addresses(self, name: str) -> list[str]:
        """Where a Compose service or a container is now. Empty while it is down."""
        # Docker passes a name that it does not know on to the outside. Under the `ndots` option that the
        # gateway's container has, it keeps names without a dot to itself, so only those are asked.
        if not re.fullmatch(r"[\w-]{1,63}", name, re.ASCII):
            return []
        loop = asyncio.get_running_loop()
        with socket.socket(type=socket.SOCK_DGRAM) as resolver, suppress(OSError):
            resolver.setblocking(False)
            resolver.connect(DOCKER_RESOLVER)
            resolver.send(dns.query(name))
            packet = await asyncio.wait_for(loop.sock_recv(resolver, 4096), PATIENCE)
            return [address for address in dns.addresses_in(packet) if IPv4Address(address) in self.subnet]
        return []

    async def service_at(self, address: str) -> str:
        """The Compose service of a container, or else its address."""
        if address not in self._service_at or time.monotonic() - self._listed > 1:
            found = await asyncio.gather(*map(self.addresses, self.services))
            for service, addresses in zip(self.services, found, strict=True):
                self._service_at |= dict.fromkeys(addresses, service)
            self._listed = time.monotonic()
        return self._service_at.get(address, address)

    async def ask(self, address: str, *question: Any) -> Any:
        """The answer of the container's `callers` helper, or None if it has none. Raises TimeoutError."""
        try:
            async with asyncio.timeout(PATIENCE):
                reader, writer = await asyncio.open_connection(address, callers.PORT)
                with closing(writer):
                    writer.write(json.dumps(question).encode() + b"\n")
                    return json.loads(await reader.read())
        except TimeoutError:
            raise
        except (OSError, ValueError):
            return None

    async def caller(self, protocol: str, client: tuple[str, int], target: str) -> dict[str, Any]:
        marks = None
        with suppress(TimeoutError):
            marks = await self.ask(client[0], "owner", protocol, client[1], target)
        return {"service": await self.service_at(client[0]), **(marks or {})}
