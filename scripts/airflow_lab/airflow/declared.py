"""Creates the pools that the project's `objects` files declare, in the format of `airflow pools import`."""

import json
import re
from typing import Any

from airflow_lab.airflow.metadata import Metadata
from airflow_lab.errors import LabError
from airflow_lab.files import read_text, write_whole
from airflow_lab.project.folder import Project


def row(name: str, pool: Any) -> dict[str, Any]:
    slots, deferred = pool.get("slots"), pool.get("include_deferred", False)
    if not re.fullmatch(r"-1|\d+", str(slots)):
        raise ValueError(f"the slots of {name} must be a whole number, not {slots!r}")
    if not isinstance(deferred, bool):
        raise ValueError(f"include_deferred of {name} must be true or false, without quotes")
    return {"name": name, "slots": int(slots), "description": pool.get("description", ""), "include_deferred": deferred}


def apply(project: Project, metadata: Metadata) -> None:
    """A size that was changed in the UI stays until the file changes."""
    texts, pools, applied = [], [], project.state / "pools"
    for path in project.existing(project.config.objects):
        texts.append(read_text(path))
        try:
            pools += [row(name, pool) for name, pool in json.loads(texts[-1]).items()]
        except (ValueError, AttributeError) as error:
            raise LabError(f'{path} must look like {{"my_pool": {{"slots": 2}}}}: {error}') from None
    changed = not applied.exists() or applied.read_bytes() != "".join(texts).encode()
    for pool in pools:
        metadata.query("save_pool", **pool, overwrite=changed)
    write_whole(applied, "".join(texts))
