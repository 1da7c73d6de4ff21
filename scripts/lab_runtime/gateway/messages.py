"""HTTP requests and replies. Large bodies wait on disk, never in memory."""

import gzip
import hashlib
import io
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Self
from urllib.parse import unquote

CHUNK = 256 * 1024
LONGEST_TEXT = 1024**2
# These describe one connection, and so are never passed on or saved.
CONNECTION_HEADERS = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect"}

Headers = list[tuple[str, str]]


def spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(LONGEST_TEXT)


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(CHUNK):
        yield chunk


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def without(headers: Headers, names: Iterable[str]) -> Headers:
    unwanted = {*names, *CONNECTION_HEADERS}
    return [(name, value) for name, value in headers if name.lower() not in unwanted]


@dataclass(frozen=True)
class Body:
    """A request's body in a form that is the same whenever the same thing is sent."""

    text: str | None
    digest: str
    size: int


@dataclass(frozen=True)
class Request:
    scheme: str
    host: str
    port: int
    method: str
    target: str
    headers: Headers
    content: IO[bytes]

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def url(self) -> str:
        usual = (self.scheme, self.port) in (("http", 80), ("https", 443))
        return f"{self.scheme}://{self.host}{'' if usual else f':{self.port}'}{self.target}"

    @cached_property
    def body(self) -> Body:
        pieces = chunks(self._decoded())
        if boundary := re.search(r'boundary="?([^";]+)', header(self.headers, "content-type"), re.IGNORECASE):
            pieces = _replaced(pieces, b"--" + boundary[1].encode("latin-1"), b"--boundary")
        digest, size, start, text = hashlib.sha256(), 0, b"", None
        for piece in pieces:
            digest.update(piece)
            size += len(piece)
            if size <= LONGEST_TEXT:
                start += piece
        if size <= LONGEST_TEXT and b"\0" not in start:
            with suppress(UnicodeError):
                text = start.decode()
        return Body(text, digest.hexdigest(), size)

    def _decoded(self) -> IO[bytes]:
        """Without the wrappings that hold a time or a signature. A body that is wrongly labelled stays as it is."""
        content, encoding = self.content, header(self.headers, "content-encoding")
        with suppress(ValueError, OSError, EOFError, zlib.error):
            if "aws-chunked" in encoding or header(self.headers, "x-amz-content-sha256").startswith("STREAMING-"):
                content = _spooled(_aws_chunks(content))
            if "gzip" in encoding:
                content.seek(0)
                with gzip.GzipFile(fileobj=content, mode="rb") as unpacked:
                    content = _spooled(iter(lambda: unpacked.read(CHUNK), b""))
        return content


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Headers = field(default_factory=list)
    content: IO[bytes] = field(default_factory=io.BytesIO)

    @classmethod
    def saying(cls, status: int, text: str, content_type: str = "text/plain; charset=utf-8") -> Self:
        return cls(status, [("content-type", content_type)], io.BytesIO(text.encode()))


def _spooled(pieces: Iterable[bytes]) -> IO[bytes]:
    file = spool()
    for piece in pieces:
        file.write(piece)
    return file


def _aws_chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while size := int(file.readline(1024).partition(b";")[0], 16):
        yield file.read(size)
        file.readline(2)


def _replaced(pieces: Iterable[bytes], old: bytes, new: bytes) -> Iterator[bytes]:
    held = b""
    for piece in pieces:
        *whole, rest = (held + piece).split(old)
        # The end may be the start of an `old` that the next piece completes.
        held = rest[-len(old) :]
        yield new.join([*whole, rest[: -len(old)]])
    yield held
