"""s3 and mail: what the stand-ins hold."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import open_lab, show, show_json, show_rows
from airflow_lab.errors import LabError
from airflow_lab.hints import option


def s3(
    url: Annotated[str, Option(help="A bucket, a prefix or an object: s3://raw/2024/.")] = "s3://",
    put: Annotated[Path | None, Option(help="Store this file or folder there.")] = None,
    get: Annotated[str | None, Option(help="Fetch it to this file or folder, or with - to standard output.")] = None,
    format: options.Formatted = Format.text,
) -> None:
    """List the S3 stand-in's objects, or put or get some."""
    if put and get:
        raise LabError(f"Give {option('put')} or {option('get')}, not both.")
    with open_lab() as lab:
        if put:
            show(f"Stored {len(lab.s3.put(put.expanduser(), url))} object(s).")
        elif get == "-":
            sys.stdout.buffer.write(lab.s3.read(url))
        elif get:
            show(f"Fetched {len(lab.s3.get(url, Path(get).expanduser()))} file(s).")
        else:
            rows = [{"object": one.url, "bytes": one.size} for one in lab.s3.list(url)]
            if format is Format.json:
                show_json(rows)
            elif rows:
                show_rows(rows)
            else:
                show(f"No objects. Buckets: {', '.join(lab.s3.buckets()) or 'none'}.")


def mail(format: options.Formatted = Format.text) -> None:
    """Show the messages that the mail stand-in has caught, oldest first."""
    with open_lab() as lab:
        messages = lab.mail.messages()
    if format is Format.json:
        show_json([asdict(message) for message in messages])
        return
    for message in messages:
        show(f"From: {message.sender}\nTo: {', '.join(message.recipients)}\nSubject: {message.subject}")
        show("".join(f"Attached: {name}\n" for name in message.attachments))
        show(f"{(message.text or message.html).strip()}\n".replace("\r\n", "\n"))
    show(f"{len(messages)} message(s).")
