"""The two cases in which the gateway sends a request on: to a service in the sandbox, and to record a read."""

import os
import ssl
from collections.abc import AsyncIterator
from functools import cache
from ipaddress import ip_address

import httpx

from lab_runtime.gateway.authority import HOST_BUNDLE
from lab_runtime.gateway.messages import Reply, Request, chunks, spool, without

TIMEOUT = httpx.Timeout(300, connect=10)
MOST_REDIRECTS = 10
# A recording holds the whole reply, whatever part or version this client happened to want.
PARTIAL_HEADERS = {"range", "if-range", "if-none-match", "if-modified-since", "accept-encoding"}


class Unreachable(Exception):
    pass


async def to_service(request: Request, address: str) -> Reply:
    # The service is inside the seal, and can only have a certificate of its own making.
    async with httpx.AsyncClient(verify=False, trust_env=False, timeout=TIMEOUT) as client:
        try:
            url = f"{request.scheme}://{address}:{request.port}"
            response = await client.send(_copy(request, url, set()), stream=True)
            return await _reply(response, response.aiter_raw(), set())
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(str(error) or type(error).__name__) from error


async def to_real_host(request: Request) -> Reply:
    """Follows redirects, since they often lead to a signed address that would not work twice, and unpacks gzip."""
    async with httpx.AsyncClient(verify=_trusted(), timeout=TIMEOUT) as client:
        try:
            # The name that was looked up decides where this goes, never the request's Host header.
            url = f"{request.scheme}://{request.host}:{request.port}"
            outgoing = _copy(request, url, {"host", *PARTIAL_HEADERS})
            outgoing.headers["accept-encoding"] = "gzip"
            for _ in range(MOST_REDIRECTS):
                response = await client.send(outgoing, stream=True)
                if response.next_request is None:
                    stale = {"content-encoding"} if request.method == "HEAD" else {"content-encoding", "content-length"}
                    return await _reply(response, response.aiter_bytes(), stale)
                await response.aclose()
                outgoing = response.next_request
                if outgoing.url.host != request.host and _is_address(outgoing.url.host):
                    raise Unreachable(f"it redirects to the bare address {outgoing.url.host}")
            raise Unreachable("it redirects without end")
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError) as error:
            raise Unreachable(str(error) or type(error).__name__) from error


@cache
def _trusted() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if HOST_BUNDLE.exists() and HOST_BUNDLE.stat().st_size:
        context.load_verify_locations(HOST_BUNDLE)
    return context


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


class _Content:
    """Can be sent more than once, as a redirect may require."""

    def __init__(self, request: Request) -> None:
        self._request = request

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in chunks(self._request.content):
            yield chunk


def _copy(request: Request, origin: str, dropped: set[str]) -> httpx.Request:
    headers = without(request.headers, {"content-length", *dropped})
    if size := request.content.seek(0, os.SEEK_END):
        headers.append(("content-length", str(size)))
    return httpx.Request(
        request.method,
        origin + request.target,
        headers=[(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers],
        content=_Content(request) if size else None,
    )


async def _reply(response: httpx.Response, pieces: AsyncIterator[bytes], dropped: set[str]) -> Reply:
    content = spool()
    async for piece in pieces:
        content.write(piece)
    headers = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw]
    return Reply(response.status_code, without(headers, dropped), content)
