"""Replies that a real host gave. Each is two files in `_recorded`: the request with the headers, and the body."""

import hashlib
import json
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

from lab_runtime.gateway.messages import CHUNK, Reply, Request, chunks, header, without
from lab_runtime.gateway.redaction import REDACTED, Redactor, is_secret_field
from lab_runtime.gateway.replies import RECORDINGS, listing

ENDING = ".request.json"
# Replacing a secret makes these untrue, or they would differ each time that a read is recorded.
UNSAVED_HEADERS = {"date", "age", "content-md5", "digest", "alt-svc"}
FORM = re.compile(r"[\w.%\[\]-]+=[^&\s]*(&[\w.%\[\]-]+=[^&\s]*)*")


@dataclass(frozen=True)
class Read:
    """A request without its secrets, taken apart so that the order of its fields does not matter."""

    method: str
    path: str
    fields: dict[tuple[str, ...], str]

    @classmethod
    def of(cls, described: dict[str, str]) -> Self:
        path, _, query = described["target"].partition("?")
        fields = dict(_form_fields("query", query))
        body = described["body"]
        try:
            fields |= _json_fields(("body",), json.loads(body))
        except (ValueError, RecursionError):
            fields |= _form_fields("body", body) if FORM.fullmatch(body) or not body else [(("body",), body)]
        return cls(described["method"], unquote(path), fields)

    def answers(self, asked: "Read") -> bool:
        if not _fits(self.path, asked.path, wildcard="[^/]*"):
            return False
        for key in self.fields.keys() | asked.fields.keys():
            saved, value = self.fields.get(key), asked.fields.get(key)
            if saved is not None and value is not None:
                if not _fits(saved, value, wildcard=".*") and not is_secret_field(key[-1], value):
                    return False
            elif REDACTED not in (saved, value) and not is_secret_field(key[-1], ""):
                return False
        return True


@dataclass(frozen=True)
class Recording:
    file: Path
    read: Read
    saved: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{RECORDINGS}/{self.file.name}"

    @property
    def lost_a_secret(self) -> bool:
        return bool(self.saved.get("redacted"))

    def reply(self) -> Reply:
        body = self.file.with_name(self.saved["body_file"])
        return Reply(self.saved["status"], [(name, value) for name, value in self.saved["headers"]], body.open("rb"))


class Recordings:
    """The recordings of one host, read once."""

    def __init__(self, replies: Path, new: Path, redactor: Redactor) -> None:
        self._new = new / RECORDINGS
        self._redactor = redactor
        self._all = [*_load(replies / RECORDINGS), *_load(self._new)]

    def find(self, request: Request) -> Recording | None:
        asked = Read.of(self._describe(request))
        for method in ("GET", "HEAD") if request.method == "HEAD" else (request.method,):
            found = [each for each in self._all if each.read.method == method and each.read.answers(asked)]
            if found:
                return next((each for each in found if each.read == asked), found[0])
        return None

    def save(self, request: Request, reply: Reply) -> Recording:
        self._redactor.learn_from(request.headers)
        described = self._describe(request)
        read = Read.of(described)
        digest = hashlib.sha256(repr((read.path, sorted(read.fields.items()))).encode()).hexdigest()[:10]
        words = re.sub(r"[^A-Za-z0-9]+", "-", f"{request.method} {read.path}")[:80].strip("-")
        ending = mimetypes.guess_extension(header(reply.headers, "content-type").partition(";")[0].strip())
        file, body = (self._new / f"{words}-{digest}{end}" for end in (ENDING, f".reply{ending or ''}"))
        self._new.mkdir(parents=True, exist_ok=True)
        redacted = self._save_body(reply, body)
        original = without(reply.headers, UNSAVED_HEADERS)
        headers = self._redactor.headers(original)
        saved = {
            "request": described,
            "status": reply.status,
            "headers": headers,
            "body_file": body.name,
            "redacted": redacted or headers != original,
        }
        file.write_text(json.dumps(saved, indent=2, ensure_ascii=False) + "\n", "utf-8")
        self._all.append(Recording(file, read, saved))
        return self._all[-1]

    def _describe(self, request: Request) -> dict[str, str]:
        body = request.body
        text = f"sha256:{body.digest}" if body.text is None else self._redactor.text(body.text)
        return {"method": request.method, "target": self._redactor.text(request.target), "body": text}

    def _save_body(self, reply: Reply, path: Path) -> bool:
        """Says whether a secret was replaced. A binary file stays as it is: any change would break it."""
        changed = False
        with path.open("wb") as file:
            if b"\0" in next(chunks(reply.content), b""):
                file.writelines(chunks(reply.content))
                return False
            reply.content.seek(0)
            while block := reply.content.read(16 * CHUNK) + reply.content.readline():
                clean = self._redactor.text(block.decode(errors="surrogateescape")).encode(errors="surrogateescape")
                changed |= clean != block
                file.write(clean)
        return changed


def _load(folder: Path) -> Iterator[Recording]:
    entries = listing(folder)
    for name in sorted(name for name in entries if name.endswith(ENDING)):
        # A recording that an edit has broken answers nothing, and its read is then reported as having no reply.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            saved = json.loads((folder / name).read_bytes())
            if saved["body_file"] in entries and 200 <= saved["status"] < 600 and dict(saved["headers"]) is not None:
                yield Recording(folder / name, Read.of(saved["request"]), saved)


def _fits(saved: str, value: str, wildcard: str) -> bool:
    if REDACTED not in saved:
        return saved == value
    return bool(re.fullmatch(wildcard.join(map(re.escape, saved.split(REDACTED))), value, re.DOTALL))


def _form_fields(place: str, text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    seen: dict[str, int] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        seen[name] = seen.get(name, 0) + 1
        yield (place, str(seen[name]), name), value


def _json_fields(key: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict | list) and (value or len(key) == 1):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _json_fields((*key, str(name)), inner)
    else:
        yield key, value if isinstance(value, str) else json.dumps(value)
