"""dags/drills.toml: what a DAG needs for a drill, and what disposable labs may take along."""

import tomllib
from dataclasses import dataclass, field, fields
from datetime import date as Date
from typing import Any, get_origin

from airflow_lab.errors import LabError, unknown
from airflow_lab.home import Home

FILE = "dags/drills.toml"


@dataclass(frozen=True)
class Declaration:
    date: str = ""
    conf: dict[str, Any] = field(default_factory=dict)
    after: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    seed: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    snapshots: list[str] = field(default_factory=list)
    timeout: int = 1800


@dataclass(frozen=True)
class Declarations:
    carry: list[str]
    dags: dict[str, Declaration]

    def of(self, dag_id: str) -> Declaration:
        return self.dags.get(dag_id, Declaration())


def declaration(dag_id: str, given: Any) -> Declaration:
    if not isinstance(given, dict):
        raise LabError(f"{FILE}: {dag_id} must be under a heading with a DAG's id, such as [my_dag].")
    kinds: dict[str, Any] = {one.name: get_origin(one.type) or one.type for one in fields(Declaration)}
    given = {key: value.isoformat() if isinstance(value, Date) else value for key, value in given.items()}
    for key, value in given.items():
        if key not in kinds:
            raise LabError(f"{FILE}, [{dag_id}]: {unknown('setting', key, kinds)} An id with a dot needs quotes.")
        texts = (
            value.values() if key == "files" and isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        if not isinstance(value, kinds[key]) or not all(isinstance(text, str) for text in texts):
            raise LabError(f"{FILE}, [{dag_id}]: {key} must be a {kinds[key].__name__}, not {value!r}.")
    return Declaration(**given)


def read(home: Home) -> Declarations:
    path = home.root / FILE
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise LabError(f"{FILE} is not valid TOML: {error}") from None
    carry = document.pop("carry", [])
    if not isinstance(carry, list):
        raise LabError(f'{FILE}: carry must be a list, such as ["my_connection"].')
    return Declarations(
        [str(name) for name in carry], {name: declaration(name, given) for name, given in document.items()}
    )
