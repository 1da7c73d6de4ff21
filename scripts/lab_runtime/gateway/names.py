"""The sandbox's name server. It passes no question on.

Each outside name gets an address of its own, so the address of any packet tells which name was meant.
"""

import asyncio
import socket
import time
import zlib
from collections import deque
from collections.abc import Callable
from ipaddress import IPv4Network
from typing import Any

from lab_runtime.gateway import dns
from lab_runtime.gateway.containers import Containers
from lab_runtime.gateway.journal import Journal, Kind
from lab_runtime.gateway.policy import Policy

LOOKUP_TO_ATTEMPT_SECONDS = 2


class AddressBook:
    def __init__(self, claimed: IPv4Network) -> None:
        self._all = [str(address) for address in claimed.hosts()]
        self._addresses: dict[str, str] = {}
        self.names: dict[str, str] = {}

    def address(self, name: str) -> str:
        address = self._addresses.pop(name, None) or self._free_address(name)
        self._addresses[name], self.names[address] = address, name
        return address

    def _free_address(self, name: str) -> str:
        if len(self._addresses) == len(self._all):
            longest_unused = next(iter(self._addresses))
            return self._addresses.pop(longest_unused)
        # Derived from the name, so that an address which a client has kept outlives a restart of the gateway.
        start = zlib.crc32(name.encode()) % len(self._all)
        return next(address for address in self._all[start:] + self._all[:start] if address not in self.names)


class NameServer:
    def __init__(
        self,
        book: AddressBook,
        direct: dict[str, str],
        policy: Callable[[], Policy],
        containers: Containers,
        journal: Journal,
    ) -> None:
        self._book = book
        self._direct = direct
        self._policy = policy
        self._containers = containers
        self._journal = journal
        self._lookups: deque[tuple[float, str, str, dict[str, Any]]] = deque(maxlen=1000)

    async def serve(self, server: socket.socket) -> None:
        server.setblocking(False)
        while True:
            packet, client = await asyncio.get_running_loop().sock_recvfrom(server, 4096)
            if question := dns.parse_question(packet):
                self._journal.run(self._answer(server, question, client))

    def who_looked_up(self, name: str, client: str) -> dict[str, Any] | None:
        """The caller who just asked for this name, if there was only one.

        A refused connection is gone before anyone can ask whose it was, but its lookup waited for us.
        """
        since = time.monotonic() - LOOKUP_TO_ATTEMPT_SECONDS
        found = [caller for when, *asked, caller in self._lookups if when > since and asked == [name, client]]
        return found[0] if found and all(caller == found[0] for caller in found) else None

    async def _answer(self, server: socket.socket, question: dns.Question, client: tuple[str, int]) -> None:
        name, addresses = question.name, await self._inside(question.name)
        if addresses is None and question.type in (dns.A, dns.SRV):
            caller = await self._containers.caller("udp", client, server.getsockname()[0])
            if question.type == dns.A:
                self._lookups.append((time.monotonic(), name, client[0], caller))
                addresses = [self._book.address(name)]
            else:
                # Without an answer the client (mongodb+srv://, say) gives up, so this is all that we see of it.
                self._journal.add(Kind.BLOCKED, host=name, caller=caller, detail="a lookup of a service record")
        if addresses == [] or question.type == dns.PTR:
            server.sendto(dns.answer(question, [], dns.NO_SUCH_NAME), client)
        else:
            server.sendto(dns.answer(question, addresses if addresses and question.type == dns.A else []), client)

    async def _inside(self, name: str) -> list[str] | None:
        """The containers that this name leads straight to. None for a name that the gateway answers itself."""
        policy = self._policy()
        direct = self._direct | policy.direct
        if name == "localhost" or name.endswith(".localhost"):
            return ["127.0.0.1"]
        if policy.declares(name):
            return None
        if name in direct:
            return await self._containers.addresses(direct[name])
        if name in direct.values():
            # Docker would resolve a service's own name, such as `postgres`, but a DAG means another server by it.
            return None
        # It may be a container's host name.
        addresses = await self._containers.addresses(name)
        if addresses and await self._containers.service_at(addresses[0]) in direct.values():
            return addresses
        return None
