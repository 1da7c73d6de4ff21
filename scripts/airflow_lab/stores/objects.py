"""The S3 stand-in's objects. They are fetched to a folder, and compared as files are."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace
from html import unescape
from pathlib import Path
from urllib.parse import unquote, urlsplit

from airflow_lab.cluster.stand_ins.objects import Objects as Client
from airflow_lab.files import mirror
from airflow_lab.lab import Lab
from airflow_lab.sandbox.gateway import Event, Kind
from airflow_lab.sandbox.sandbox import Sandbox
from airflow_lab.stores import file_rows, requests
from airflow_lab.stores.contents import Scratch, Snapshot
from airflow_lab.stores.store import HasFired, Seen, Store, Try, Way, Write

SCHEME = "s3://"


class Objects(Store):
    def __init__(self, sandbox: Sandbox, client: Client) -> None:
        self.sandbox, self.client = sandbox, client
        self.folders = sandbox.project.state / "objects"
        self.mark = sandbox.gateway.mark()

    def copy_from(self, origin: Lab) -> list[str]:
        origin.s3.save(self.folders / "now")
        self.client.restore(self.folders / "now")
        return []

    def place(self, target: str, source: Path) -> bool:
        if not target.startswith(SCHEME):
            return False
        self.client.put(source, target)
        return True

    def save(self, checkpoint: str) -> None:
        self.client.save(self.folders / "now")
        mirror(self.folders / "now", self.folders / checkpoint)

    def restore(self, checkpoint: str) -> None:
        self.client.restore(self.folders / checkpoint)
        self.mark = self.sandbox.gateway.mark()

    def read(self, scratch: Scratch, name: str, *, lasting: bool) -> Snapshot:
        snapshot: Snapshot = {}
        for bucket in (self.folders / name).glob("*/"):
            snapshot |= file_rows.read(scratch, bucket, SCHEME + bucket.name, lambda _: False, lasting=lasting)
        return snapshot

    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        return self.read(scratch, checkpoint, lasting=True)

    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        self.client.save(self.folders / "now")
        events = self.sandbox.gateway.events_since(self.mark)
        writes = [self.as_write(event) for event in events if event.kind is Kind.OBJECT_WRITE and event.number]
        return Seen(self.read(scratch, "now", lasting=False), writes)

    def as_write(self, event: Event) -> Write:
        url = urlsplit(event.url or "")
        name = SCHEME + unquote(url.path).strip("/")
        if event.method == "POST" and url.query.startswith("delete"):
            # One request may delete many keys. The first stands for them.
            name += "/" + unescape(next(iter(re.findall("<Key>(.*?)</Key>", event.body or "")), ""))
            return replace(requests.as_write(self, event, name), kind="DELETE", removes=name)
        is_whole = (event.method, "uploadId" in url.query) in (("PUT", False), ("POST", True))
        is_deleted = (event.method, "uploadId" in url.query) == ("DELETE", False)
        write = requests.as_write(self, event, name)
        return replace(write, creates=name if is_whole else None, removes=name if is_deleted else None)

    def fail_at(self, write: Write, way: Way) -> AbstractContextManager[HasFired]:
        return requests.fail_at(self.sandbox, write, way)
