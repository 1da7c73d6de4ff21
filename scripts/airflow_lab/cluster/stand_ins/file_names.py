"""Names a file for each S3 key. A key can be any text, so some cannot be their own file's name."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

# In bytes, and well within what Linux and macOS allow.
LONGEST_NAME = 200
LONGEST_PATH = 600


def file_names(keys: Collection[str]) -> dict[str, str]:
    """A relative path for each key, which is the key itself wherever that is safe. No two keys share one."""
    paths = {key: safe_path(key) for key in keys}
    files = Counter(map(folded, paths.values()))
    folders = {folder for path in files for folder in folders_of(path)}
    for key, path in paths.items():
        # `a` beside `a/b`, or beside `A`, which is the same file on macOS.
        if folded(path) + "/" in folders or files[folded(path)] > 1:
            folder, slash, name = path.rpartition("/")
            paths[key] = folder + slash + unique(name, key)
    return paths


def folders_of(key: str) -> list[str]:
    """`a/b/c` is in `a/` and `a/b/`."""
    return [key[: slash.end()] for slash in re.finditer("/", key)]


def safe_path(key: str) -> str:
    names = [safe_name(name) for name in key.split("/")]
    path = "/".join(names)
    return path if len(path.encode()) <= LONGEST_PATH else unique(names[-1], key)


def safe_name(name: str) -> str:
    if name in ("", ".", ".."):
        return f"%{name}"
    # Escaping `%` too leaves that sign free to mark the names that are made up here.
    escaped = re.sub(r"[%\\\x00-\x1f\x7f]", lambda found: f"%{ord(found[0]):02X}", name)
    return escaped if len(escaped.encode()) <= LONGEST_NAME else unique(escaped, name)


def unique(name: str, original: str) -> str:
    """Keeps the end of the name, which says what kind of file it is."""
    return f"%~{hashlib.sha256(original.encode()).hexdigest()[:16]}-{name[-40:]}"


def folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()
