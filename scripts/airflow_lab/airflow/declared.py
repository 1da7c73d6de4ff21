"""Gives Airflow the connections, Variables and pools that the project's `objects` files declare."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

from airflow_lab.airflow.api import Api
from airflow_lab.airflow.metadata import Metadata
from airflow_lab.cluster.services import Cluster
from airflow_lab.cluster.wiring import POSTGRES_HOST
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole

DEFAULT_ID = "postgres_default"
DEFAULT_NOTE = "The lab's warehouse, since nothing else defines this id. Edit it to make it your own."


def save(api: Api, kind: str, entities: list[dict[str, Any]], *, overwrite: bool) -> None:
    action = {"action": "create", "action_on_existence": "overwrite" if overwrite else "skip", "entities": entities}
    if entities and (errors := api.call("PATCH", f"/api/v2/{kind}", {"actions": [action]})["create"]["errors"]):
        raise LabError(f"Airflow refused some {kind} of the `objects` in lab.toml: {errors[0]['error']}")


def apply(cluster: Cluster, api: Api, metadata: Metadata, *, only_if_changed: bool, may_overwrite: bool = True) -> None:
    """What was changed in the UI, or by a task, stays until the files change."""
    project, marker = cluster.project, cluster.project.state / "objects-applied"
    paths = project.existing(project.config.objects)
    digest = hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()
    changed = not marker.exists() or marker.read_text() != digest
    if only_if_changed and not changed:
        return
    # It brings PyYAML, which most commands can do without.
    from airflow_lab.project import objects

    declared = objects.read(project.root, [project.name_of(path) for path in paths])
    # With no record of what the files held before, what Airflow has already stays, but for its built-in pool.
    overwrite = may_overwrite and changed and marker.exists()
    for pool in declared.pools:
        is_built_in = may_overwrite and changed and pool.name == "default_pool"
        metadata.query("save_pool", **asdict(pool), overwrite=overwrite or is_built_in)
    save(api, "variables", [asdict(variable) for variable in declared.variables], overwrite=overwrite)
    connections = [
        json.loads(one.as_json()) | {"connection_id": one.conn_id, "extra": json.dumps(one.extra)}
        for one in declared.connections
    ]
    save(api, "connections", connections, overwrite=overwrite)
    add_default_connection(cluster, api, metadata)
    write_whole(marker, digest)


def add_default_connection(cluster: Cluster, api: Api, metadata: Metadata) -> None:
    """In the database, because Airflow looks there last: any other definition wins."""
    saved = [
        (row["host"], row["login"], row["schema"])
        for row in metadata.query("connection_ids")
        if row["conn_id"] == DEFAULT_ID
    ]
    # Only the password is ever renewed, and only while the user has left the rest as it was.
    if saved in ([], [(POSTGRES_HOST, "warehouse", "warehouse")]):
        login = {"login": "warehouse", "password": cluster.settings.warehouse_password, "schema": "warehouse"}
        connection = {
            "connection_id": DEFAULT_ID,
            "conn_type": "postgres",
            "host": POSTGRES_HOST,
            "port": 5432,
            **login,
        }
        save(api, "connections", [connection | {"description": DEFAULT_NOTE}], overwrite=True)
