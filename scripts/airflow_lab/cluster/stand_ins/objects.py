"""The lab's S3, from the host."""

import mimetypes
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from airflow_lab.cluster.stand_ins import loopback, saved_objects
from airflow_lab.cluster.stand_ins.file_names import file_names
from airflow_lab.cluster.stand_ins.s3_requests import Requests, StoredObject, in_parallel
from airflow_lab.errors import LabError


@dataclass(frozen=True)
class Objects:
    port: int
    secret: str = field(repr=False)
    """The access key for the host's port. Any S3 client can use it, with any secret key."""

    def put(self, source: Path | bytes, url: str) -> Sequence[str]:
        """Stores bytes, a file, or a folder's files under a prefix, and returns their URLs.

        A file keeps its name when `url` is a bucket or ends with a slash.
        """
        bucket, key = split(url)
        is_prefix = not key or key.endswith("/")
        sources: dict[str, Path | bytes]
        if isinstance(source, bytes):
            if is_prefix:
                raise LabError(f"{url} names no object. Add a key, as in s3://{bucket}/{key}orders.csv.")
            sources = {key: source}
        elif source.is_dir():
            prefix = key if is_prefix else f"{key}/"
            files = sorted(path for path in source.rglob("*") if path.is_file())
            sources = {prefix + path.relative_to(source).as_posix(): path for path in files}
        elif source.is_file():
            sources = {key + source.name if is_prefix else key: source}
        else:
            raise LabError(f"There is no file or folder {source}.")
        for name in sources:
            if "\\" in name or {"", ".", ".."} & set(name.split("/")):
                raise LabError(
                    f"The S3 stand-in would store {name!r} under another key. "
                    "Choose one with no backslash, double slash, `.` or `..`."
                )
        with self._requests() as s3:
            in_parallel(lambda name: s3.upload(bucket, name, sources[name], content_type(name)), sources)
        return [f"s3://{bucket}/{name}" for name in sources]

    def list(self, url: str = "s3://") -> Sequence[StoredObject]:
        """The objects whose URL starts so, in order: all of them, a bucket's, or those under a prefix."""
        with self._requests() as s3:
            if url == "s3://":
                return [each for bucket in s3.buckets() for each in s3.objects(bucket)]
            return s3.objects(*split(url))

    def read(self, url: str) -> bytes:
        """One object's content, in memory."""
        bucket, key = split(url)
        with self._requests() as s3:
            if not s3.exists(bucket, key):
                raise LabError(f"There is no object {url}.")
            return s3.send("GET", bucket, key)

    def get(self, url: str, target: Path) -> Sequence[Path]:
        """Fetches an object to a file or into an existing folder, or all under a prefix into a folder."""
        bucket, key = split(url)
        with self._requests() as s3:
            if key and not key.endswith("/") and s3.exists(bucket, key):
                name = key.rpartition("/")[2]
                paths = {key: target / file_names([name])[name] if target.is_dir() else target}
            else:
                prefix = f"{key.removesuffix('/')}/" if key else ""
                keys = [each.key.removeprefix(prefix) for each in s3.objects(bucket, prefix) if each.key[-1] != "/"]
                paths = {prefix + rest: target / name for rest, name in file_names(keys).items()}
            if not paths:
                raise LabError(f"There is no object {url}.")
            in_parallel(lambda name: s3.download(bucket, name, paths[name]), paths)
        return [*paths.values()]

    def buckets(self) -> Sequence[str]:
        with self._requests() as s3:
            return s3.buckets()

    def create_buckets(self, names: Iterable[str]) -> None:
        """Those that are missing."""
        with self._requests() as s3:
            for name in sorted(set(names) - set(s3.buckets())):
                try:
                    s3.send("PUT", name)
                except LabError:
                    # A task or another command may have been quicker.
                    if name not in s3.buckets():
                        raise

    def save(self, folder: Path) -> None:
        """Makes `folder` equal to the server: a subfolder for each bucket, with files named by key."""
        with self._requests() as s3:
            saved_objects.save(s3, folder)

    def restore(self, folder: Path) -> None:
        """Makes the server equal to a folder that `save` wrote, from this lab or another."""
        with self._requests() as s3:
            saved_objects.restore(s3, folder)

    def is_ready(self) -> bool:
        return loopback.answers("s3", self.port, self.secret)

    @contextmanager
    def _requests(self) -> Iterator[Requests]:
        try:
            with closing(loopback.Client("s3", self.port, self.secret)) as client:
                yield Requests(client)
        except OSError as error:
            raise LabError(
                f"{error.filename2 or error.filename or 'A file'} cannot be used: {error.strerror}."
            ) from None


def split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    if not url.startswith("s3://") or not bucket:
        raise LabError(f"{url!r} is not an object's address. Write s3://bucket/key.")
    return bucket, key


def content_type(key: str) -> dict[str, str]:
    kind, compression = mimetypes.guess_type(key)
    return {"content-type": kind if kind and not compression else "application/octet-stream"}
