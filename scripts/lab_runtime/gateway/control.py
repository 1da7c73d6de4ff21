"""Takes the host's orders: one line of JSON in, one out.

They come over a published port and not through files, because Docker Desktop shows changes to a mount late.
"""

import asyncio
import hmac
import json
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab_runtime.gateway.containers import Containers
from lab_runtime.gateway.journal import Journal
from lab_runtime.gateway.packets import Watcher
from lab_runtime.gateway.policy import Policy
from lab_runtime.gateway.switchboard import Switchboard

LONGEST_ORDER = 16 * 1024**2


@dataclass
class Control:
    token: str
    files: Path
    switchboard: Switchboard
    watcher: Watcher
    containers: Containers
    journal: Journal
    has_policy: bool = False

    async def serve(self, client: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=client.dup(), limit=LONGEST_ORDER)
        with closing(writer):
            try:
                order = json.loads(await reader.readline())
                if not hmac.compare_digest(order["token"], self.token):
                    return
            except (OSError, ValueError, LookupError, TypeError):
                return
            result = await self._carry_out(order["order"], order["argument"])
            answer = {"boot": self.journal.boot, "has_policy": self.has_policy, "result": result}
            with suppress(OSError):
                writer.write(json.dumps(answer).encode() + b"\n")
                await writer.drain()

    async def _carry_out(self, order: str, argument: Any) -> Any:
        match order:
            case "policy":
                self.watcher.catch_up()
                self.switchboard.enforce(Policy.parse(argument, self.files))
                self.has_policy = True
            case "mark":
                await self._settle()
                self.watcher.forget_repeats()
                self.switchboard.forget_writes()
                return self.journal.end()
            case "events" if argument["boot"] == self.journal.boot:
                await self._settle()
                entries, position = self.journal.page(argument["position"])
                return {"entries": entries, "position": position, "more": position < self.journal.end()}
            case "ask":
                return await self._ask(*argument)
        return None

    async def _settle(self) -> None:
        self.watcher.catch_up()
        await self.journal.settle()

    async def _ask(self, service: str, question: str) -> list[Any] | None:
        """What each container of a service says. None if one of them, being paused perhaps, says nothing."""
        addresses = await self.containers.addresses(service)
        try:
            return list(await asyncio.gather(*(self.containers.ask(address, question) for address in addresses)))
        except TimeoutError:
            return None
