"""Decides what an HTTP request gets, and writes it in the journal before the client hears anything."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from lab_runtime.gateway import replies
from lab_runtime.gateway.journal import Journal, Kind
from lab_runtime.gateway.messages import Reply, Request, chunks, header, spool
from lab_runtime.gateway.policy import Host, Policy
from lab_runtime.gateway.recordings import Recordings
from lab_runtime.gateway.redaction import Redactor

# "Failed Dependency". Clients retry a 5xx, and many take a 404 to mean that there is no data.
NO_REPLY = 424
# These say that the read did not work this time, so they are not worth keeping.
PASSING_FAILURES = {401, 407, 408, 429, *range(500, 1000)}


# These clients raise an error at a reply that is merely empty.
EMPTY_SUCCESS = {
    "slack.com": '{"ok": true}',
    "api.telegram.org": '{"ok": true, "result": {"message_id": 1, "date": 0, "chat": {"id": 1, "type": "private"}}}',
}


class Note(Protocol):
    def __call__(self, kind: Kind, **facts: Any) -> None: ...


class Answers:
    """The answers under one policy."""

    def __init__(self, policy: Policy, journal: Journal, locate: Callable[[str], Awaitable[list[str]]]) -> None:
        self.policy = policy
        self._journal = journal
        self._locate = locate
        self._redactor = Redactor(policy.secrets)
        self._recordings: dict[Path, Recordings] = {}
        self._turns: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        # While recording, a login must keep giving the real token, or the reads after it would be refused.
        self._with_secrets: dict[Path, Reply] = {}

    def is_write(self, request: Request) -> bool:
        host = self.policy.host(request.host, request.port) or Host(request.host)
        return not host.is_read(request.method, request.path)

    async def answer(self, request: Request, caller: dict[str, Any], number: int = 0) -> Reply:
        host = self.policy.host(request.host, request.port) or Host(request.host)
        if host.holds_objects and host.service:
            return await self._from_s3(request, host.service, caller, number)
        # Digesting a large body would hold up every other connection.
        body = await asyncio.to_thread(lambda: request.body)
        key = header(request.headers, "idempotency-key") or header(request.headers, "x-idempotency-key")
        note = partial(
            self._journal.add,
            host=request.host,
            port=request.port,
            caller=caller,
            number=number,
            method=request.method,
            url=request.url,
            idempotency_key=key or None,
            body=body.text,
            body_digest=body.digest,
            body_size=body.size,
        )
        is_read = not self.is_write(request)
        if host.service:
            note(Kind.SERVICE_READ if is_read else Kind.SERVICE_WRITE)
            return await self._from_service(request, host.service)
        if not is_read:
            found = host.replies and replies.find(host.replies, request.method, request.path, is_read=False)
            file, reply = found or (None, Reply.saying(200, EMPTY_SUCCESS.get(request.host, "{}"), "application/json"))
            note(Kind.WRITE, file=file, status=reply.status)
            return reply
        if not self.policy.recording:
            return await self._read(request, host, note)
        # Two tasks may ask the same thing at once, and it should go out only once.
        async with self._turns[request.host, request.path]:
            return await self._read(request, host, note)

    async def _from_s3(self, request: Request, service: str, caller: dict[str, Any], number: int) -> Reply:
        """The host reads the objects themselves. Of the bodies it needs only a POST's, which lists keys to delete."""
        # AWS_ENDPOINT_URL sends every one of Amazon's services here.
        signed_for = re.search(r"/([\w-]+)/aws4_request", header(request.headers, "authorization"))
        if signed_for and signed_for[1] != "s3":
            self._journal.add(Kind.BLOCKED, host=f"AWS {signed_for[1]}", caller=caller, detail="only S3 has a stand-in")
            return Reply.saying(NO_REPLY, f"The sandbox has no stand-in for AWS {signed_for[1]}.\n")
        if self.is_write(request):
            facts = {
                "method": request.method,
                "url": request.url,
                "body": (request.method == "POST" and request.body.text) or None,
            }
            self._journal.add(Kind.OBJECT_WRITE, host=request.host, caller=caller, number=number, **facts)
        return await self._from_service(request, service)

    async def _from_service(self, request: Request, service: str) -> Reply:
        # Imported late, because httpx would double the time that the gateway takes to start.
        from lab_runtime.gateway import upstream

        if not (addresses := await self._locate(service)):
            return Reply.saying(502, f"The sandbox's service {service} is not running.\n")
        try:
            return await upstream.to_service(request, addresses[0])
        except upstream.Unreachable as error:
            return Reply.saying(502, f"The sandbox's service {service} did not answer: {error}\n")

    async def _read(self, request: Request, host: Host, note: Note) -> Reply:
        if not host.replies or not host.recorded:
            return _no_reply(request, note, "the host has no replies folder")
        if host.replies not in self._recordings:
            self._recordings[host.replies] = Recordings(host.replies, host.recorded, self._redactor)
        recordings = self._recordings[host.replies]
        if recording := recordings.find(request):
            if recording.file in self._with_secrets:
                found = recording.name, _copy(self._with_secrets[recording.file])
            elif self.policy.recording and recording.lost_a_secret:
                return await self._record(request, recordings, note)
            else:
                found = recording.name, recording.reply()
        elif written := replies.find(host.replies, request.method, request.path, is_read=True):
            found = written
        elif self.policy.recording:
            return await self._record(request, recordings, note)
        else:
            return _no_reply(request, note, "no file answers it")
        note(Kind.REPLAYED, file=found[0], status=found[1].status)
        return found[1]

    async def _record(self, request: Request, recordings: Recordings, note: Note) -> Reply:
        from lab_runtime.gateway import upstream

        try:
            reply = await upstream.to_real_host(request)
        except upstream.Unreachable as error:
            return _no_reply(request, note, f"it could not be recorded: {error}")
        if reply.status in PASSING_FAILURES:
            detail = f"it was not recorded, because the real host answered {reply.status}"
            file = replies.file_to_add(request.method, request.path)
            note(Kind.NO_REPLY, file=file, status=reply.status, detail=detail)
            return reply
        recording = await asyncio.to_thread(recordings.save, request, reply)
        note(Kind.RECORDED, file=recording.name, status=reply.status)
        if recording.lost_a_secret:
            self._with_secrets[recording.file] = _copy(reply)
        return reply

    def close(self) -> None:
        for reply in self._with_secrets.values():
            reply.content.close()
        self._with_secrets.clear()


def _copy(reply: Reply) -> Reply:
    content = spool()
    for chunk in chunks(reply.content):
        content.write(chunk)
    return Reply(reply.status, reply.headers, content)


def _no_reply(request: Request, note: Note, why: str) -> Reply:
    file = replies.file_to_add(request.method, request.path)
    note(Kind.NO_REPLY, file=file, status=NO_REPLY, detail=why)
    return Reply.saying(
        NO_REPLY,
        f"The sandbox has no reply for {request.method} {request.path}: {why}. "
        f"Add {file} to the replies folder of {request.host}, or record it.\n",
    )
