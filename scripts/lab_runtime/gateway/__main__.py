"""Starts the gateway: `python -m lab_runtime.gateway`."""

import asyncio
import ctypes
import json
import os
import resource
import socket
import subprocess
import sys
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from lab_runtime.gateway import packets
from lab_runtime.gateway.containers import Containers
from lab_runtime.gateway.control import Control
from lab_runtime.gateway.journal import Journal
from lab_runtime.gateway.names import AddressBook, NameServer
from lab_runtime.gateway.policy import Policy
from lab_runtime.gateway.switchboard import Switchboard

FILES = Path("/opt/lab/gateway")
CAPABILITIES_VERSION = 0x20080522


def claim_addresses(own: str, claimed: IPv4Network) -> tuple[socket.socket, socket.socket]:
    """Makes the addresses for outside names the gateway's own, and opens the sockets that watch them."""
    if Path("/proc/sys/net/ipv4/ip_forward").read_text().strip() != "0":
        sys.exit("The gateway would forward packets. Remove whatever overrides its sysctl net.ipv4.ip_forward=0.")
    listed = subprocess.run(["ip", "-oneline", "address", "show", "to", own], check=True, capture_output=True)
    interface = listed.stdout.split()[1].decode()
    subprocess.run(["ip", "route", "replace", "local", str(claimed), "dev", "lo"], check=True)
    return packets.open_sockets(interface, claimed)


def give_up_root(user: str) -> None:
    uid, gid = map(int, user.split(":"))
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    # Under rootless Docker the lab's user is 0, and so has kept its capabilities until here.
    this_process, none = (ctypes.c_uint32 * 2)(CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None).capset(this_process, none):
        sys.exit("The gateway could not give up its capabilities.")


async def serve(settings: dict[str, Any], sockets: tuple[socket.socket, socket.socket]) -> None:
    journal = Journal()
    book = AddressBook(IPv4Network(settings["claimed"]))
    containers = Containers(IPv4Network(settings["subnet"]), settings["services"])
    board = Switchboard(book, containers, journal, settings["authority_key"])
    names = NameServer(book, settings["direct"], lambda: board.policy, containers, journal)
    watcher = packets.Watcher(sockets, settings["router"], lambda: board.ports, book, names, containers, journal)
    with socket.socket(type=socket.SOCK_DGRAM) as lookups:
        lookups.bind((settings["address"], 53))
        board.enforce(Policy())
        for port, service, service_port in settings["forwards"]:
            board.offer(port, partial(board.forward, service, service_port))
        control = Control(settings["token"], FILES, board, watcher, containers, journal)
        board.offer(settings["control_port"], control.serve)
        await names.serve(lookups)


def main() -> None:
    settings = json.loads((FILES / "settings.json").read_text())
    sockets = claim_addresses(settings["address"], IPv4Network(settings["claimed"]))
    give_up_root(settings["user"])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The host moves recordings out of the mounted folder, and may be another user.
    os.umask(0)
    asyncio.run(serve(settings, sockets))


if __name__ == "__main__":
    main()
