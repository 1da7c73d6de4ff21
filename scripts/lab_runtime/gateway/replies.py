"""Replies that a person wrote: files in a host's `replies` folder, named after the path that they answer.

    GET /v1/orders     v1/orders, v1/orders.json (or another ending), or v1/orders/index.json
    POST /v1/orders    v1/orders.POST.json, or with a status, v1/orders.POST.201.json
    PUT /v1/orders/7   v1/orders/7.PUT.json, or v1/orders/_.PUT.json: `_` stands for any one part of a path

A file beside the reply, with `.headers` added to its name, holds lines of `Name: value`.
"""

import mimetypes
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lab_runtime.gateway.messages import Reply, header

ANY = "_"
RECORDINGS = "_recorded"
HEADER_LINE = re.compile(r"^([\w-]+):[ \t]*([!-~][ -~]*?)[ \t\r]*$", re.MULTILINE | re.ASCII)


def listing(folder: Path) -> dict[str, os.DirEntry[str]]:
    """Files are found by listing, never by joining a path, so no request can name one outside the folder."""
    try:
        return {entry.name: entry for entry in os.scandir(folder) if not entry.is_symlink()}
    except (FileNotFoundError, NotADirectoryError):
        return {}


def find(folder: Path, method: str, path: str, *, is_read: bool) -> tuple[str, Reply] | None:
    """The file's name within the folder, and its reply."""
    parts = [part for part in path.split("/") if part]
    for parent, name in _places(folder, parts):
        entries = listing(parent)
        files = sorted((each for each in entries if entries[each].is_file()), key=_json_first)
        for pattern in _patterns(name, method, is_read=is_read):
            for file in files:
                if (match := re.fullmatch(pattern, file)) and not file.endswith(".headers"):
                    status = int(match.groupdict().get("status") or 200)
                    extra = (parent / f"{file}.headers").read_text("latin-1") if f"{file}.headers" in files else ""
                    return str((parent / file).relative_to(folder)), _reply(parent / file, status, extra)
    return None


def file_to_add(method: str, path: str) -> str:
    parts = [ANY if part in (".", "..") else part for part in path.split("/") if part]
    name = PurePosixPath(*parts or ["index"])
    if method not in ("GET", "HEAD"):
        return f"{name}.{method}.json"
    return str(name) if name.suffix[1:2].isalpha() else f"{name}.json"


def _json_first(name: str) -> tuple[bool, str]:
    return not name.endswith(".json"), name


def _places(folder: Path, parts: list[str]) -> Iterator[tuple[Path, str]]:
    """Each folder and name that could hold the reply, the most exact first."""
    if not parts:
        yield folder, "index"
        return
    entries = listing(folder)
    for name in (parts[0], ANY):
        if len(parts) == 1:
            yield folder, name
        if name in entries and name != RECORDINGS and entries[name].is_dir():
            yield from _places(folder / name, parts[1:])


def _patterns(name: str, method: str, *, is_read: bool) -> Iterator[str]:
    stem, ending = re.escape(name), r"(\.[a-z]\w*)?"
    method = re.escape("GET" if method == "HEAD" else method)
    status = r"(\.(?P<status>[2-5]\d\d))?"
    yield rf"{stem}\.{method}{status}{ending}"
    if suffix := PurePosixPath(name).suffix:
        yield rf"{re.escape(name.removesuffix(suffix))}\.{method}{status}{re.escape(suffix)}"
    if is_read:
        yield stem
        yield stem + ending


def _reply(file: Path, status: int, header_lines: str) -> Reply:
    headers = HEADER_LINE.findall(header_lines)
    if not header(headers, "content-type"):
        content_type, packing = mimetypes.guess_type(file.name)
        headers.append(("content-type", content_type if content_type and not packing else "application/octet-stream"))
    return Reply(status, [pair for pair in headers if pair[0].lower() != "content-length"], file.open("rb"))
