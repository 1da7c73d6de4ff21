"""Keeps a folder equal to the S3 stand-in, and the other way round.

The folder has a subfolder for each bucket, and an index that says which key each file holds.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from airflow_lab.cluster.stand_ins.file_names import file_names, folders_of
from airflow_lab.cluster.stand_ins.s3_requests import Requests, StoredObject, in_parallel
from airflow_lab.errors import LabError

# No bucket's name starts with a dot.
INDEX = ".index.json"


@dataclass(frozen=True)
class Saved:
    path: str
    """Within the bucket's subfolder."""
    size: int
    etag: str
    md5: str
    headers: dict[str, str]

    def matches(self, stored: StoredObject | None) -> bool:
        """An object that was uploaded in parts has another ETag than its restored copy, whose ETag is its MD5."""
        return stored is not None and stored.size == self.size and stored.etag in (self.etag, self.md5)


Index = dict[str, dict[str, Saved]]
"""By bucket, then by key."""


def read_index(folder: Path) -> Index | None:
    try:
        buckets = json.loads((folder / INDEX).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return {bucket: {key: Saved(**entry) for key, entry in keys.items()} for bucket, keys in buckets.items()}


def write_index(folder: Path, text: str) -> None:
    """As a new file, like every other, so that a copy of the folder made of hard links keeps its content."""
    draft = folder / f"{INDEX}.draft"
    draft.write_text(text)
    draft.replace(folder / INDEX)


def save(s3: Requests, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / INDEX).exists() and any(not path.name.startswith(INDEX) for path in folder.iterdir()):
        raise LabError(f"{folder} holds other files, which saving objects there would delete. Choose an empty folder.")
    known = read_index(folder) or {}
    listings = {bucket: s3.objects(bucket) for bucket in s3.buckets()}
    paths = {bucket: file_names([each.key for each in objects]) for bucket, objects in listings.items()}
    # A save that is cut short leaves no index to trust.
    write_index(folder, "")
    wanted = {f"{bucket}/{path}" for bucket in paths for path in paths[bucket].values()}
    sizes = keep_only(folder, wanted | {INDEX})

    index: Index = {bucket: {} for bucket in listings}
    changed = []
    for bucket, objects in listings.items():
        (folder / bucket).mkdir(exist_ok=True)
        for each in objects:
            saved, path = known.get(bucket, {}).get(each.key), paths[bucket][each.key]
            if saved and saved.matches(each) and saved.path == path and sizes.get(f"{bucket}/{path}") == each.size:
                index[bucket][each.key] = saved
            else:
                changed.append(each)

    def fetch(each: StoredObject) -> None:
        path = paths[each.bucket][each.key]
        md5, headers = s3.download(each.bucket, each.key, folder / each.bucket / path)
        index[each.bucket][each.key] = Saved(path, each.size, each.etag, md5, headers)

    in_parallel(fetch, changed)
    write_index(folder, json.dumps(index, default=vars, sort_keys=True))


def keep_only(folder: Path, wanted: set[str], prefix: str = "") -> dict[str, int]:
    """Deletes all other files, and the folders that this empties. Returns the size of each file that is left."""
    sizes: dict[str, int] = {}
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            if inner := keep_only(Path(entry), wanted, f"{prefix}{entry.name}/"):
                sizes |= inner
            else:
                os.rmdir(entry)
        elif prefix + entry.name in wanted and not entry.is_symlink():
            sizes[prefix + entry.name] = entry.stat().st_size
        else:
            os.unlink(entry)
    return sizes


def restore(s3: Requests, folder: Path) -> None:
    index = read_index(folder)
    if index is None:
        raise LabError(f"{folder} is not a finished copy of the lab's objects. Save them again.")
    existing = s3.buckets()
    for bucket in sorted({*existing, *index}):
        if bucket not in existing:
            s3.send("PUT", bucket)
        restore_bucket(s3, bucket, index.get(bucket, {}), folder / bucket)
        if bucket not in index:
            s3.send("DELETE", bucket)


def restore_bucket(s3: Requests, bucket: str, wanted: dict[str, Saved], folder: Path) -> None:
    stored = {each.key: each for each in s3.objects(bucket)}
    folders = all_folders(s3, bucket)
    to_put = {key for key, saved in wanted.items() if not saved.matches(stored.get(key))}
    # SeaweedFS takes `a/b` after `a`, but not `a` after `a/b`. So such a folder is emptied, and filled again.
    in_the_way = {f"{key}/" for key in to_put} & folders

    def is_in_the_way(key: str) -> bool:
        return not in_the_way.isdisjoint(folders_of(key))

    to_put |= set(filter(is_in_the_way, wanted))
    to_delete = {key for key in stored if key not in wanted or is_in_the_way(key) or f"{key}/" in in_the_way}
    # A folder that was left empty would still show in listings, and to `exists()`.
    needed = {name for key in wanted for name in folders_of(key)}
    for name in folders:
        if is_in_the_way(name) or name not in needed:
            to_delete.add(name)
            # It may be an object that became a folder, which goes with it.
            if name[:-1] in wanted:
                to_put.add(name[:-1])

    def put(key: str) -> None:
        s3.upload(bucket, key, folder / wanted[key].path, wanted[key].headers)

    for keys in reversed(by_depth(to_delete)):
        s3.delete(bucket, keys)
    for keys in by_depth(to_put):
        in_parallel(put, keys)


def all_folders(s3: Requests, bucket: str) -> set[str]:
    folders: set[str] = set()
    level = [""]
    while level := [name for names in in_parallel(lambda each: s3.subfolders(bucket, each), level) for name in names]:
        folders.update(level)
    return folders


def by_depth(keys: set[str]) -> list[list[str]]:
    """In groups that do not depend on each other: `a`, then `a/`, then `a/b`."""
    groups: dict[tuple[int, bool], list[str]] = {}
    for key in sorted(keys):
        groups.setdefault((key.count("/"), not key.endswith("/")), []).append(key)
    return [groups[depth] for depth in sorted(groups)]
