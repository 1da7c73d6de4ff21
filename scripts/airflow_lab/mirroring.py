"""Keeps one folder equal to another."""

import shutil
from contextlib import suppress
from pathlib import Path


def mirror(source: Path, target: Path) -> None:
    """Makes `target` equal to `source`, touching only what differs. Links are copied as links, never followed."""
    target.mkdir(parents=True, exist_ok=True)
    wanted = {path.name: path for path in source.glob("*") if path.name != "__pycache__"}
    for old in target.iterdir():
        new = wanted.get(old.name)
        if old.is_dir() and not old.is_symlink():
            if not new or new.is_symlink() or not new.is_dir():
                shutil.rmtree(old)
        elif not new or signature(new) != signature(old):
            old.unlink()
    for name, path in wanted.items():
        copy = target / name
        if path.is_dir() and not path.is_symlink():
            mirror(path, copy)
        elif (path.is_symlink() or path.is_file()) and not (copy.exists() or copy.is_symlink()):
            # The user's lab may be moving its files meanwhile.
            with suppress(FileNotFoundError):
                shutil.copy2(path, copy, follow_symlinks=False)


def signature(path: Path) -> tuple[int, int, bool]:
    info = path.lstat()
    return info.st_size, info.st_mtime_ns, path.is_symlink()
