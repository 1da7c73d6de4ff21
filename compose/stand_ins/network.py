"""Tells the cluster's containers from the host, by a container's own routing table."""

import sys
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path


def routes() -> list[tuple[IPv4Network, IPv4Address]]:
    """Each network that this container can reach, and the router that leads there."""

    def address(text: str) -> IPv4Address:
        return IPv4Address(int(text, 16).to_bytes(4, sys.byteorder))

    rows = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    return [(IPv4Network(f"{address(row[1])}/{address(row[7])}"), address(row[2])) for row in rows]


def host_addresses() -> list[IPv4Address]:
    """The host is the network's router, and what it sends to a container comes from that address."""
    return [router for _, router in routes() if not router.is_unspecified]


def own_networks() -> list[IPv4Network]:
    return [network for network, router in routes() if router.is_unspecified]


def is_in_cluster(peer: str) -> bool:
    address = IPv4Address(peer)
    return address not in host_addresses() and any(address in network for network in own_networks())
