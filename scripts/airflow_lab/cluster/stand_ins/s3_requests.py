"""The few requests of S3's API that the host makes. The stand-in checks the access key, and no signature."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from airflow_lab.cluster.stand_ins.loopback import BLOCK, Client
from airflow_lab.errors import LabError, unknown

Item = TypeVar("Item")
Result = TypeVar("Result")
THREADS = 8
MOST_DELETED_AT_ONCE = 1000
OBJECT_HEADERS = ("content-type", "content-encoding", "content-disposition", "cache-control", "x-amz-meta-")


@dataclass(frozen=True)
class StoredObject:
    bucket: str
    key: str
    size: int
    modified: datetime
    etag: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def objects_on(page: ElementTree.Element, bucket: str) -> Iterator[StoredObject]:
    for entry in page.iterfind("{*}Contents"):
        key, size = unquote_plus(entry.findtext("{*}Key", "")), int(entry.findtext("{*}Size", "0"))
        modified = datetime.fromisoformat(entry.findtext("{*}LastModified", ""))
        # Once there is an `a/b`, SeaweedFS lists the object `a` as `a/`. A folder's own marker is empty.
        yield StoredObject(
            bucket, key.removesuffix("/") if size else key, size, modified, entry.findtext("{*}ETag", "").strip('"')
        )


def in_parallel(action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    pool = ThreadPoolExecutor(THREADS)
    try:
        return list(pool.map(action, items))
    finally:
        # After a failure or Ctrl-C, what has not started is dropped.
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Requests:
    client: Client

    @contextmanager
    def stream(
        self, method: str, bucket: str, key: str = "", query: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator[HTTPResponse]:
        target = quote(f"/{bucket}/{key}" if key else f"/{bucket}") + (f"?{urlencode(query)}" if query else "")
        with self.client.request(method, target, **options) as response:
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise self.refusal(response, method, bucket, key)
            yield response

    def send(
        self, method: str, bucket: str, key: str = "", query: Mapping[str, str] | None = None, **options: Any
    ) -> bytes:
        with self.stream(method, bucket, key, query, **options) as response:
            return response.read()

    def refusal(self, response: HTTPResponse, method: str, bucket: str, key: str) -> LabError:
        try:
            code = ElementTree.fromstring(response.read()).findtext("{*}Code")
        except ElementTree.ParseError:
            code = None
        if code == "NoSuchBucket":
            return LabError(f"{unknown('bucket', bucket, self.buckets())} To have it, add it to `buckets` in lab.toml.")
        if method == "PUT" and key and self.is_folder(bucket, key):
            return LabError(f"s3://{bucket}/{key} is a folder. End it with a slash to put a file in it.")
        return LabError(f"The S3 stand-in refused s3://{bucket}/{key}: {code or response.reason}.")

    def buckets(self) -> list[str]:
        answer = ElementTree.fromstring(self.send("GET", ""))
        return sorted(name.text or "" for name in answer.iterfind("{*}Buckets/{*}Bucket/{*}Name"))

    def pages(self, bucket: str, query: dict[str, str]) -> Iterator[ElementTree.Element]:
        # XML cannot hold every character that a key can.
        query = query | {"list-type": "2", "encoding-type": "url"}
        while True:
            page = ElementTree.fromstring(self.send("GET", bucket, query=query))
            yield page
            if page.findtext("{*}IsTruncated") != "true":
                return
            query["continuation-token"] = page.findtext("{*}NextContinuationToken", "")

    def objects(self, bucket: str, prefix: str = "") -> list[StoredObject]:
        found = {each.key: each for page in self.pages(bucket, {"prefix": prefix}) for each in objects_on(page, bucket)}
        return [found[key] for key in sorted(found) if key.startswith(prefix)]

    def exists(self, bucket: str, key: str) -> bool:
        """By a listing: SeaweedFS answers a GET of any folder, and no HEAD of `a` once there is an `a/b`."""
        page = next(self.pages(bucket, {"prefix": key, "max-keys": "1"}))
        return any(each.key == key for each in objects_on(page, bucket))

    def subfolders(self, bucket: str, folder: str) -> list[str]:
        """Unlike S3, SeaweedFS keeps a folder for some minutes after its last object has gone."""
        pages = self.pages(bucket, {"prefix": folder, "delimiter": "/"})
        names = [name.text or "" for page in pages for name in page.iterfind("{*}CommonPrefixes/{*}Prefix")]
        return [name for name in map(unquote_plus, names) if name != folder]

    def is_folder(self, bucket: str, key: str) -> bool:
        return f"{key}/" in self.subfolders(bucket, key)

    def upload(self, bucket: str, key: str, source: Path | bytes, headers: Mapping[str, str]) -> None:
        if isinstance(source, bytes):
            self.send("PUT", bucket, key, body=source, headers=headers)
            return
        with source.open("rb") as file:
            length = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
            self.send("PUT", bucket, key, body=file, headers={**headers, **length})

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        """Many objects in a request. Folders, and keys that XML cannot hold, take a request each."""
        plain = [key for key in keys if key.isprintable() and not key.endswith("/")]
        in_parallel(lambda key: self.send("DELETE", bucket, key), set(keys) - set(plain))
        for start in range(0, len(plain), MOST_DELETED_AT_ONCE):
            batch = plain[start : start + MOST_DELETED_AT_ONCE]
            entries = "".join(f"<Object><Key>{escape(key)}</Key></Object>" for key in batch)
            body = f"<Delete><Quiet>true</Quiet>{entries}</Delete>".encode()
            answer = ElementTree.fromstring(self.send("POST", bucket, query={"delete": ""}, body=body))
            if key := answer.findtext("{*}Error/{*}Key"):
                raise LabError(f"The S3 stand-in did not delete s3://{bucket}/{key}: {answer.findtext('.//{*}Code')}.")

    def download(self, bucket: str, key: str, path: Path) -> tuple[str, dict[str, str]]:
        """Replaces the file in one step. Returns the content's MD5 and the headers that belong to the object."""
        digest = hashlib.md5(usedforsecurity=False)
        draft = path.with_name(f".{secrets.token_hex(8)}.draft")
        with self.stream("GET", bucket, key) as response:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    while chunk := response.read(BLOCK):
                        digest.update(chunk)
                        file.write(chunk)
                # Reading in blocks does not notice a body that was cut short.
                if response.length:
                    raise IncompleteRead(b"", response.length)
                os.replace(draft, path)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
        headers = {name: value for name, value in response.getheaders() if name.lower().startswith(OBJECT_HEADERS)}
        return digest.hexdigest(), headers
