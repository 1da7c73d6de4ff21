"""Answers S3's ListBuckets. SeaweedFS lists only the caller's own buckets, and here it knows no callers."""

import http.client
import json
from contextlib import closing
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from threading import Thread
from typing import Any


def listing(filer_port: int) -> bytes:
    """The filer, SeaweedFS's file system, keeps each bucket as a folder."""
    with closing(http.client.HTTPConnection("127.0.0.1", filer_port, timeout=30)) as filer:
        filer.request("GET", "/buckets/?limit=10000", headers={"Accept": "application/json"})
        answer = filer.getresponse()
        entries = [] if answer.status == HTTPStatus.NOT_FOUND else json.load(answer)["Entries"] or []
    created = {entry["FullPath"].removeprefix("/buckets/"): entry["Crtime"] for entry in entries}
    buckets = "".join(
        f"<Bucket><Name>{name}</Name><CreationDate>{time}</CreationDate></Bucket>"
        for name, time in created.items()
        if not name.startswith(".")
    )
    return (
        '<ListAllMyBucketsResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
        f"<Owner><ID>airflow-lab</ID></Owner><Buckets>{buckets}</Buckets></ListAllMyBucketsResult>"
    ).encode()


def serve(port: int, filer_port: int) -> None:
    """In the background."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(self.do_HEAD())

        def do_HEAD(self) -> bytes:
            body = listing(filer_port)
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/xml")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def log_message(self, *_: Any) -> None:
            """The host's probes would fill the log."""

    TCPServer.allow_reuse_address = True
    TCPServer.request_queue_size = 128
    Thread(target=TCPServer(("127.0.0.1", port), Handler).serve_forever, args=[3600], daemon=True).start()
