"""The mail that the lab has caught, from the host."""

import base64
import email
import email.policy
import json
from contextlib import closing
from dataclasses import dataclass, field
from email.message import EmailMessage, MIMEPart
from http import HTTPStatus

from airflow_lab.cluster.stand_ins import loopback


@dataclass(frozen=True)
class Message:
    sender: str
    recipients: tuple[str, ...]
    """Everyone it would have reached, blind copies included."""
    subject: str
    text: str
    """The plain body, or "" if there is none. Airflow's own mail has only `html`."""
    html: str
    attachments: tuple[str, ...]
    """Their file names."""


@dataclass(frozen=True)
class Mail:
    port: int
    secret: str = field(repr=False)

    def messages(self) -> list[Message]:
        """Oldest first."""
        caught = json.loads(self._send("GET"))
        return [read(each["sender"], each["recipients"], base64.b64decode(each["content"])) for each in caught]

    def clear(self) -> None:
        self._send("DELETE")

    def is_ready(self) -> bool:
        return loopback.answers("mail", self.port, self.secret)

    def _send(self, method: str) -> bytes:
        with (
            closing(loopback.Client("mail", self.port, self.secret)) as client,
            client.request(method, "/") as response,
        ):
            if response.status != HTTPStatus.OK:
                raise client.failure(f"answered {response.status}")
            return response.read()


def read(sender: str, recipients: list[str], content: bytes) -> Message:
    message = email.message_from_bytes(content, EmailMessage, policy=email.policy.default)
    return Message(
        sender=sender,
        recipients=tuple(recipients),
        subject=str(message.get("Subject", "")),
        text=text_of(message.get_body(["plain"])),
        html=text_of(message.get_body(["html"])),
        attachments=tuple(name for part in message.walk() if (name := part.get_filename())),
    )


def text_of(body: MIMEPart | None) -> str:
    if body is None or not isinstance(data := body.get_payload(decode=True), bytes):
        return ""
    try:
        text = data.decode(body.get_content_charset("utf-8"), errors="replace")
    except LookupError:
        text = data.decode(errors="replace")
    return text.replace("\r\n", "\n")
