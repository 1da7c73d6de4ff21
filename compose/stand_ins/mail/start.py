"""Accepts mail from any login and keeps it, a file for each message, for the host to read over HTTP."""

import asyncio
import base64
import hmac
import json
import logging
import os
import ssl
import subprocess
import time
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope

FOLDER = Path("/var/lib/mail")
# Clients of this port start with TLS, without asking first.
TLS_PORT = 465


class Catcher:
    async def handle_DATA(self, server: SMTP, session: Any, envelope: Envelope) -> str:
        content = base64.b64encode(envelope.original_content or b"").decode()
        draft = FOLDER / f"{time.time_ns()}.draft"
        draft.write_text(
            json.dumps({"sender": envelope.mail_from, "recipients": envelope.rcpt_tos, "content": content})
        )
        draft.rename(draft.with_suffix(".json"))
        return "250 OK"

    async def auth_XOAUTH2(self, server: SMTP, arguments: list[str]) -> AuthResult:
        return AuthResult(success=True)


class Session(SMTP):
    # Real servers put up with HTML that is all on one line.
    line_length_limit = 32 * 1024 * 1024


class Reader(BaseHTTPRequestHandler):
    """GET lists the messages, oldest first, and DELETE removes them."""

    timeout = 10

    def do_GET(self) -> None:
        if self.check_secret():
            self.answer(HTTPStatus.OK, b"[%s]" % b",".join(map(Path.read_bytes, self.messages())))

    def do_DELETE(self) -> None:
        if self.check_secret():
            for path in self.messages():
                path.unlink()
            self.answer(HTTPStatus.OK)

    def do_HEAD(self) -> None:
        if self.check_secret():
            self.answer(HTTPStatus.OK)

    def messages(self) -> list[Path]:
        return sorted(FOLDER.glob("*.json"))

    def check_secret(self) -> bool:
        given = self.headers.get("Authorization", "")
        if hmac.compare_digest(given.encode(), f"Bearer {os.environ['LAB_SECRET']}".encode()):
            return True
        self.answer(HTTPStatus.FORBIDDEN)
        return False

    def answer(self, status: HTTPStatus, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The host's probes would fill the log."""


def self_signed() -> ssl.SSLContext:
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=mail"
    subprocess.run([*command.split(), "-keyout", "/tmp/key", "-out", "/tmp/cert"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/tmp/cert", "/tmp/key")
    return context


async def main() -> None:
    # aiosmtpd warns of its own deprecated code at every login.
    logging.getLogger("mail.log").setLevel(logging.ERROR)
    tls = self_signed()
    session = partial(
        Session,
        Catcher(),
        # The default asks DNS for the container's name.
        hostname="mail",
        enable_SMTPUTF8=True,
        auth_require_tls=False,
        authenticator=lambda *_: AuthResult(success=True),
    )
    loop = asyncio.get_running_loop()
    for port in map(int, os.environ["LAB_CLUSTER_PORTS"].split()):
        if port == TLS_PORT:
            await loop.create_server(session, "0.0.0.0", port, ssl=tls)
        else:
            await loop.create_server(partial(session, tls_context=tls), "0.0.0.0", port)
    # Last, so that a stand-in that answers the host also accepts mail.
    TCPServer.allow_reuse_address = True
    reader = TCPServer(("", int(os.environ["LAB_PORT_FOR_HOST"])), Reader)
    await asyncio.to_thread(reader.serve_forever, 3600)


if __name__ == "__main__":
    asyncio.run(main())
