"""Speaks HTTP/1.1 with one client, with or without TLS."""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http import HTTPStatus
from typing import IO

import h11

from lab_runtime.gateway.messages import CHUNK, Reply, Request, header, spool, without

TLS_HANDSHAKE = b"\x16"
# In some protocols the server speaks first, and their clients would wait for ever.
FIRST_BYTE_SECONDS = 10
REASONS = {status.value: status.phrase for status in HTTPStatus}

Answer = Callable[[Request], Awaitable[Reply]]


class NotHttp(Exception):
    """The client wanted something that the gateway cannot answer. The message says what."""


class Silent(NotHttp):
    """The client sent nothing, as when it only checks that a port is open."""


async def serve(client: socket.socket, name: str, port: int, authority_key: str, answer: Answer) -> None:
    context = None
    if await _first_byte(client) == TLS_HANDSHAKE:
        # Imported late, so that the gateway starts sooner.
        from lab_runtime.gateway.authority import server_context

        context = server_context(authority_key, name)
    try:
        reader, writer = await _streams(client, context)
    except OSError as error:
        raise NotHttp("TLS failed; the client may not trust the sandbox's certificate") from error
    with closing(writer):
        await _Conversation(reader, writer, "https" if context else "http", name, port).hold(answer)


async def _first_byte(client: socket.socket) -> bytes:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client, ready.set)
    try:
        with suppress(OSError):
            await asyncio.wait_for(ready.wait(), FIRST_BYTE_SECONDS)
            if first := client.recv(1, socket.MSG_PEEK):
                return first
    finally:
        loop.remove_reader(client)
    raise Silent("a connection with no HTTP request")


async def _streams(
    client: socket.socket, context: ssl.SSLContext | None
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(CHUNK)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, client.dup(), ssl=context)
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


class _Conversation:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, scheme: str, name: str, port: int
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._origin = scheme, name, port
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=CHUNK)
        self._began = False

    async def hold(self, answer: Answer) -> None:
        # A client that goes away in the middle of a request, as a killed task does, has made no call.
        with suppress(OSError, h11.RemoteProtocolError):
            while isinstance(head := await self._next(), h11.Request):
                self._began = True
                with spool() as content:
                    request = await self._request(head, content)
                    reply = await answer(request)
                    with reply.content:
                        await self._respond(request, reply)
                if self._http.our_state is not h11.DONE:
                    return
                self._http.start_next_cycle()
        if not self._began:
            raise NotHttp("not HTTP/1, or the client does not trust the sandbox's certificate")

    async def _next(self) -> object:
        while True:
            try:
                event = self._http.next_event()
            except h11.RemoteProtocolError as error:
                if self._began and not self._reader.at_eof():
                    raise NotHttp("a malformed HTTP request") from error
                raise
            if event is not h11.NEED_DATA:
                return event
            self._http.receive_data(await self._reader.read(CHUNK))

    async def _send(self, event: h11.Event) -> None:
        self._writer.write(self._http.send(event) or b"")
        await self._writer.drain()

    async def _request(self, head: h11.Request, content: IO[bytes]) -> Request:
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers]
        if not head.target.startswith(b"/"):
            raise NotHttp("HTTP/2, or a request meant for a proxy")
        if "websocket" in header(headers, "upgrade").lower():
            raise NotHttp("a WebSocket")
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        while isinstance(event := await self._next(), h11.Data):
            content.write(event.data)
        return Request(*self._origin, head.method.decode(), head.target.decode("latin-1"), headers, content)

    async def _respond(self, request: Request, reply: Reply) -> None:
        status, headers = reply.status, without(reply.headers, {"content-length"})
        start, size = 0, reply.content.seek(0, os.SEEK_END)
        end = size
        # Readers of Parquet ask for parts of a file.
        if status == 200 and request.method == "GET" and (part := _range(header(request.headers, "range"), size)):
            start, end = part
            status = 206 if start < end else 416
            headers.append(("content-range", f"bytes {start}-{end - 1}/{size}" if start < end else f"bytes */{size}"))
        length = str(end - start)
        if request.method == "HEAD" and not size:
            length = header(reply.headers, "content-length") or length
        if status not in (204, 304):
            headers.append(("content-length", length))
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        await self._send(h11.Response(status_code=status, headers=raw, reason=REASONS.get(status, "")))
        if request.method != "HEAD" and status not in (204, 304):
            reply.content.seek(start)
            while piece := reply.content.read(min(CHUNK, end - reply.content.tell())):
                await self._send(h11.Data(piece))
        await self._send(h11.EndOfMessage())


def _range(wanted: str, size: int) -> tuple[int, int] | None:
    match = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", wanted, re.ASCII)
    if not match or not any(match.groups()):
        return None
    if not match[1]:
        return max(size - int(match[2]), 0), size
    start = min(int(match[1]), size)
    return start, max(start, min(int(match[2]) + 1, size)) if match[2] else size
