"""Accepts every TCP connection, and decides from its two addresses what becomes of it."""

import asyncio
import socket
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from ipaddress import IPv4Address

from lab_runtime.gateway import web
from lab_runtime.gateway.answers import Answers
from lab_runtime.gateway.containers import Containers
from lab_runtime.gateway.journal import Journal, Kind
from lab_runtime.gateway.messages import Reply, Request
from lab_runtime.gateway.names import AddressBook
from lab_runtime.gateway.pipes import pipe
from lab_runtime.gateway.policy import Policy, Route

Handler = Callable[[socket.socket], Awaitable[None]]


class Switchboard:
    def __init__(self, book: AddressBook, containers: Containers, journal: Journal, authority_key: str) -> None:
        self._book = book
        self._containers = containers
        self._journal = journal
        self._authority_key = authority_key
        self._for_host: dict[int, Handler] = {}
        self._routed: dict[asyncio.Task[None], tuple[str, int, Route]] = {}
        self._answers = Answers(Policy(), journal, containers.addresses)
        self._writes: Counter[str] = Counter()
        self._struck = False
        self.ports: set[int] = set()

    @property
    def policy(self) -> Policy:
        return self._answers.policy

    def enforce(self, policy: Policy) -> None:
        """Also ends the connections that the new policy would have treated differently."""
        for port in policy.ports:
            self._listen(port)
        self._answers.close()
        self._struck = False
        self._answers = Answers(policy, self._journal, self._containers.addresses)
        for task, (name, port, route) in self._routed.items():
            if policy.route(name, port) is not route:
                task.cancel()

    def offer(self, port: int, handler: Handler) -> None:
        """Serves a port to the host, and never to the sandbox."""
        self._for_host[port] = handler
        self._listen(port)

    async def forward(self, service: str, port: int, client: socket.socket) -> None:
        if addresses := await self._containers.addresses(service):
            await pipe(client, addresses[0], port)

    def _listen(self, port: int) -> None:
        if port not in self.ports:
            server = socket.create_server(("", port), backlog=1024)
            server.setblocking(False)
            self.ports.add(port)
            self._journal.run(self._accept(server))

    async def _accept(self, server: socket.socket) -> None:
        while True:
            client, peer = await asyncio.get_running_loop().sock_accept(server)
            self._journal.run(self._connect(client, peer))

    async def _connect(self, client: socket.socket, peer: tuple[str, int]) -> None:
        with client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            address, port = client.getsockname()
            if IPv4Address(peer[0]) in self._containers.subnet:
                await self._from_sandbox(client, peer, address, port)
            elif port in self._for_host:
                await self._for_host[port](client)

    def forget_writes(self) -> None:
        """A trial uses the same task ids and try numbers as the one before it."""
        self._writes.clear()

    async def _answer_or_strike(self, request: Request, caller: dict[str, object], client: str) -> Reply:
        """Numbers each try's writes, and makes the one fail that the policy names."""
        if caller.get("in_callback") or not self._answers.is_write(request):
            return await self._answers.answer(request, caller)
        self._writes[repr(caller)] += 1
        number, strike = self._writes[repr(caller)], self.policy.strike
        task = {key: caller.get(key) for key in ("dag", "task", "map_index")}
        if self._struck or not strike or not (task | {"number": number}).items() <= strike.items():
            return await self._answers.answer(request, caller, number)
        self._struck = True
        if strike["lose_reply"]:
            (await self._answers.answer(request, caller, number)).content.close()
        else:
            await self._containers.ask(client, "kill_task", task)
        self._journal.add(Kind.STRUCK, host=request.host, caller=caller)
        raise ConnectionAbortedError

    async def _from_sandbox(self, client: socket.socket, peer: tuple[str, int], address: str, port: int) -> None:
        name = self._book.names.get(address)
        find_caller = partial(self._containers.caller, "tcp", peer, address)
        caller: dict[str, object] = {}

        async def identify() -> None:
            caller.update(await find_caller())

        async def answer(request: Request) -> Reply:
            # Asked anew each time: a task's callback may use the connection that the task opened.
            now = await find_caller()
            return await self._answer_or_strike(request, now if len(now) > 1 else caller, peer[0])

        await self._journal.run(identify(), awaited=True)
        note = partial(self._journal.add, host=name or address, port=port, caller=caller)
        route = self.policy.route(name, port) if name else Route.BLOCKED
        if not name or route is Route.BLOCKED:
            return note(Kind.BLOCKED, detail="TCP")
        task = asyncio.current_task()
        assert task
        self._routed[task] = name, port, route
        try:
            if route is Route.OPEN:
                note(Kind.OPEN)
                await pipe(client, name, port)
            else:
                await web.serve(client, name, port, self._authority_key, answer)
        except web.NotHttp as reason:
            host = self.policy.host(name, port)
            waits_for_service = isinstance(reason, web.Silent) and host and host.service
            if not waits_for_service:
                note(Kind.BLOCKED, detail=str(reason))
        finally:
            del self._routed[task]
