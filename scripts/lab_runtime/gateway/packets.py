"""Notes the attempts that reach no listener of the gateway's. Linux has already refused them."""

import asyncio
import ctypes
import socket
import struct
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from typing import Any

from lab_runtime.gateway.containers import Containers
from lab_runtime.gateway.journal import Journal, Kind
from lab_runtime.gateway.names import AddressBook, NameServer

ETHERNET_IP, ETHERNET_ARP = 0x0800, 0x0806
SO_ATTACH_FILTER, SOL_PACKET, PACKET_STATISTICS = 26, 263, 6
PROTOCOLS = {socket.IPPROTO_TCP: "TCP", socket.IPPROTO_UDP: "UDP", socket.IPPROTO_ICMP: "ICMP"}
BARE_ADDRESS = "an IP address, not a name"


def open_sockets(interface: str, claimed: IPv4Network) -> tuple[socket.socket, socket.socket]:
    """One for IP packets to the claimed addresses, and one for ARP. Only root may open them."""
    ip, arp = (socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) for _ in range(2))
    # A filter that Linux runs (classic BPF), so that the traffic of working connections never wakes Python.
    # Each step is: operation, steps to skip if true, steps to skip if false, value.
    steps = [
        (0x20, 0, 0, 16),  # Load the destination,
        (0x54, 0, 0, int(claimed.netmask)),
        (0x15, 0, 9, int(claimed.network_address)),  # and drop the packet unless it is a claimed one.
        (0x28, 0, 0, 6),
        (0x45, 7, 0, 0x1FFF),  # Drop the later pieces of a split packet.
        (0x30, 0, 0, 9),
        (0x15, 0, 4, socket.IPPROTO_TCP),  # Keep whatever is not TCP.
        (0xB1, 0, 0, 0),
        (0x50, 0, 0, 13),  # Load TCP's flags,
        (0x54, 0, 0, 0x12),
        (0x15, 0, 1, 0x02),  # and keep only the first packet of a connection.
        (0x06, 0, 0, 128),  # Keep.
        (0x06, 0, 0, 0),  # Drop.
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    ip.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
    ip.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 1024**2)
    ip.bind((interface, ETHERNET_IP))
    arp.bind((interface, ETHERNET_ARP))
    return ip, arp


def _waiting(source: socket.socket) -> Iterator[bytes]:
    with suppress(BlockingIOError):
        while True:
            yield source.recv(128)


class Watcher:
    def __init__(
        self,
        sockets: tuple[socket.socket, socket.socket],
        router: str,
        listening: Callable[[], Container[int]],
        book: AddressBook,
        names: NameServer,
        containers: Containers,
        journal: Journal,
    ) -> None:
        self._ip, self._arp = sockets
        self._router = router
        self._listening = listening
        self._book = book
        self._names = names
        self._containers = containers
        self._journal = journal
        self._noted: dict[tuple[object, ...], float] = {}
        for source in sockets:
            asyncio.get_running_loop().add_reader(source, self.catch_up)

    def catch_up(self) -> None:
        for packet in _waiting(self._ip):
            self._saw_ip(packet)
        for packet in _waiting(self._arp):
            if socket.inet_ntoa(packet[24:28]) == self._router:
                self._journal.run(self._note_bare(socket.inet_ntoa(packet[14:18])), awaited=True)
        _, dropped = struct.unpack("II", self._ip.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        if dropped:
            self._journal.add(Kind.GAP, detail="more packets were blocked than it could note")

    def forget_repeats(self) -> None:
        """After a mark, an attempt counts anew. A search for the router goes on by itself, so it does not."""
        self._noted = {attempt: when for attempt, when in self._noted.items() if BARE_ADDRESS in attempt}

    def _is_repeat(self, *attempt: object, seconds: float) -> bool:
        now = time.monotonic()
        if attempt in self._noted and now - self._noted[attempt] < seconds:
            return True
        self._noted[attempt] = now
        return False

    def _saw_ip(self, packet: bytes) -> None:
        protocol = PROTOCOLS.get(packet[9], f"IP protocol {packet[9]}")
        client, target = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
        payload = packet[(packet[0] & 0x0F) * 4 :]
        port = int.from_bytes(payload[2:4]) if protocol in ("TCP", "UDP") else None
        if protocol == "TCP" and port in self._listening():
            return
        name = self._book.names.get(target, target)
        caller = self._names.who_looked_up(name, client)
        if not self._is_repeat(client, target, port, protocol, str(caller), seconds=1):
            self._journal.run(self._note(name, port, protocol, client, caller), awaited=True)

    async def _note(self, name: str, port: int | None, protocol: str, client: str, caller: object) -> None:
        caller = caller or {"service": await self._containers.service_at(client)}
        self._journal.add(Kind.BLOCKED, host=name, port=port, caller=caller, detail=protocol)

    async def _note_bare(self, client: str) -> None:
        """A container asks for the network's router, so it wants an address beyond the sandbox.

        There is no router. The container gives up after three seconds, and can say meanwhile what it wanted.
        Posing as the router would not help: Docker's firewall may drop such packets, and the task would hang.
        """
        service = await self._containers.service_at(client)
        waiting: list[dict[str, Any]] = []
        with suppress(TimeoutError):
            waiting = await self._containers.ask(client, "connecting") or []
        beyond = [each for each in waiting if IPv4Address(each["address"]) not in self._containers.subnet]
        for each in beyond:
            self._noted[client, BARE_ADDRESS] = time.monotonic()
            if not self._is_repeat(client, BARE_ADDRESS, each["inode"], seconds=60):
                caller = {"service": service, **each["caller"]}
                self._journal.add(
                    Kind.BLOCKED, host=each["address"], port=each["port"], caller=caller, detail=BARE_ADDRESS
                )
        if not beyond and not self._is_repeat(client, BARE_ADDRESS, seconds=3):
            self._journal.add(Kind.BLOCKED, host="", caller={"service": service}, detail=BARE_ADDRESS)
