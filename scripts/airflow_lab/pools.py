"""Creates the pools that dags/pools.json declares, in the format of `airflow pools import`."""

import json
import re
from typing import Any

from airflow_lab.errors import LabError
from airflow_lab.home import write_whole
from airflow_lab.site import Site

UPSERT = """
    INSERT INTO slot_pool (pool, slots, description, include_deferred) VALUES (%s, %s, %s, %s)
    ON CONFLICT (pool) DO UPDATE
    SET (slots, description, include_deferred) = (excluded.slots, excluded.description, excluded.include_deferred)
    WHERE %s
"""


def row(name: str, pool: Any) -> tuple[str, int, str | None, bool]:
    slots, deferred = pool.get("slots"), pool.get("include_deferred", False)
    if not re.fullmatch(r"-1|\d+", str(slots)):
        raise ValueError(f"the slots of {name} must be a whole number, not {slots!r}")
    if not isinstance(deferred, bool):
        raise ValueError(f"include_deferred of {name} must be true or false, without quotes")
    return name, int(slots), pool.get("description", ""), deferred


def apply(site: Site) -> None:
    """A size that was changed in the UI stays until the file changes."""
    path, applied = site.home.dags / "pools.json", site.home.state / "pools"
    if not path.exists():
        return
    try:
        text = path.read_text(encoding="utf-8-sig")
        pools = [row(name, pool) for name, pool in json.loads(text).items()]
    except (ValueError, AttributeError) as error:
        raise LabError(f'{path} must look like {{"my_pool": {{"slots": 2}}}}: {error}') from None
    changed = not applied.exists() or applied.read_bytes() != text.encode()
    with site.metadata.session() as cursor:
        cursor.executemany(UPSERT, [(*pool, changed) for pool in pools])
    write_whole(applied, text)
