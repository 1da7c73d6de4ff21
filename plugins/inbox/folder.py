"""The inbox folder: which files are ready, and moving them out."""

import itertools
import os
import shutil
import stat
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote, unquote_to_bytes


class Found(TypedDict):
    """A file as it was when it was seen. Another file under the same name is not this one."""

    name: str
    """Percent-encoded, so that any name at all fits in an XCom."""
    size: int
    modified_ns: int


def path_of(folder: Path, file: Found) -> Path:
    return folder / os.fsdecode(unquote_to_bytes(file["name"]))


def describe(path: Path, info: os.stat_result) -> Found:
    return {"name": quote(os.fsencode(path.name), safe=" "), "size": info.st_size, "modified_ns": info.st_mtime_ns}


def scan(folder: Path, pattern: str, quiet_seconds: float = 0) -> list[Found]:
    """Matching files that nobody has written to for a while, oldest first."""
    found = []
    for path in folder.glob("*"):
        # Editors and sync tools keep their own work in hidden files and in ~$ files.
        if path.name.startswith((".", "~$")) or not fnmatchcase(path.name.lower(), pattern.lower()):
            continue
        with suppress(FileNotFoundError):
            info = path.lstat()
            # ctime is for a file dated in the future, which would otherwise never be ready.
            if stat.S_ISREG(info.st_mode) and time.time() - min(info.st_mtime, info.st_ctime) >= quiet_seconds:
                found.append(describe(path, info))
    return sorted(found, key=lambda file: (file["modified_ns"], file["name"]))


def is_unchanged(folder: Path, file: Found) -> bool:
    path = path_of(folder, file)
    try:
        return describe(path, path.lstat()) == file
    except FileNotFoundError:
        return False


def move(folder: Path, file: Found, destination: Path, reason: str | None = None) -> None:
    """Never overwrites, and does nothing when the file has been moved or replaced already."""
    if not is_unchanged(folder, file):
        return
    path = path_of(folder, file)
    destination.mkdir(parents=True, exist_ok=True)
    # Cut so that the number and the note's ending still fit in a file name.
    stem = os.fsdecode(os.fsencode(path.stem)[:200])
    names = (f"{stem}{f'-{number}' * (number > 1)}{path.suffix}" for number in itertools.count(1))
    target = next(destination / name for name in names if not (destination / name).exists())
    if reason:
        target.with_name(f"{target.name}.reason.txt").write_text(f"{reason}\n")
    shutil.move(path, target)
