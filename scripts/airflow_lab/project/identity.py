"""Which Compose project a folder is. A moved folder stays the same lab; a copy becomes its own."""

import base64
import hashlib
import hmac
import json
import os
import re
import secrets
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from airflow_lab.files import write_whole
from airflow_lab.project.folder import STATE
from airflow_lab.reporting import Reporter


@dataclass(frozen=True)
class Identity:
    project: str
    """The name of the Compose project, which labels the lab's containers and volumes."""
    secret: str
    """Every password that only the services use is derived from this."""
    path: str
    inode: int
    inherits: str | None = None
    """A project whose stored data this lab starts from, until `up` has copied it."""

    def password(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), purpose.encode(), "sha512").hexdigest()

    @property
    def fernet_key(self) -> str:
        return base64.urlsafe_b64encode(bytes.fromhex(self.password("fernet"))[:32]).decode()


def read(root: Path) -> Identity | None:
    try:
        return Identity(**json.loads((root / STATE / "identity.json").read_text()))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def save(root: Path, identity: Identity) -> Identity:
    write_whole(root / STATE / "identity.json", json.dumps(asdict(identity)))
    return identity


def fresh(root: Path) -> Identity:
    """The name follows from the folder, so that a lab whose .lab/ was deleted finds its volume again."""
    inode = root.stat().st_ino
    digest = hashlib.sha256(os.fsencode(f"{root}:{inode}")).hexdigest()[:8]
    slug = re.sub(r"[^a-z0-9]+", "-", root.name.lower())[:24].strip("-") or "lab"
    return Identity(f"{slug}-{digest}", secrets.token_hex(32), str(root), inode)


def establish(root: Path, reporter: Reporter) -> Identity:
    known, new = read(root), fresh(root)
    if known is None:
        return save(root, new)
    if known.path == new.path:
        return save(root, replace(known, inode=new.inode))
    original = read(Path(known.path))
    if original and original.project == known.project and not root.samefile(known.path):
        reporter.say(f"This is a copy of {known.path}. It becomes a separate lab, with its own empty warehouse.")
    elif known.inode == new.inode:
        return save(root, replace(known, path=new.path))
    else:
        # Moved across file systems, or copied from a lab that has itself moved. Nothing tells which,
        # and a copy of the data is right for both.
        new = replace(new, secret=known.secret, inherits=known.inherits or known.project)
    return save(root, new)
