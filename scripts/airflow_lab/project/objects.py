"""Reads the connections, variables and pools in the files that `objects` in lab.toml names.

A file is Astro's airflow_settings.yaml, or is in a format of `airflow pools|variables|connections import`.
Messages name entries and fields, but never show a connection's values, which may be secret.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml

from airflow_lab.errors import LabError

CONNECTION_TEXTS = ("host", "login", "password", "schema", "description")
CONNECTION_FIELDS = ("conn_type", *CONNECTION_TEXTS, "port", "extra", "extra_dejson", "uri", "conn_id", "team_name")
# For each list in Astro's file: the field that names an entry, and Airflow's name for each of the others.
ASTRO = {
    "connections": (
        "conn_id",
        {"conn_type": "conn_type"}
        | {f"conn_{name}": name for name in ("host", "schema", "login", "password", "port", "uri", "extra")}
        | {"conn_description": "description"},
    ),
    "variables": ("variable_name", {"variable_value": "value", "variable_description": "description"}),
    "pools": ("pool_name", {"pool_slot": "slots", "pool_description": "description"}),
}
# Not Astro's own spellings, but common in its files, and plain enough.
OTHER_SPELLINGS = {"key": "variable_name", "value": "variable_value", "description": "variable_description"}
OTHER_SPELLINGS |= {"pool_slots": "pool_slot"}
WORDS_IN_FILE_NAMES = {"connections": "conn(ection)?s?", "variables": "var(iable)?s?", "pools": "pools?"}


@dataclass(frozen=True)
class Connection:
    conn_id: str
    conn_type: str
    host: str = ""
    login: str = ""
    password: str = field(default="", repr=False)
    schema: str = ""
    port: int | None = None
    extra: dict[str, Any] = field(default_factory=dict, repr=False)
    description: str = ""

    def as_json(self) -> str:
        """The value for AIRFLOW_CONN_<ID>."""
        return json.dumps({name: value for name, value in asdict(self).items() if value and name != "conn_id"})


@dataclass(frozen=True)
class Variable:
    key: str
    value: str = field(repr=False)
    description: str = ""


@dataclass(frozen=True)
class Pool:
    name: str
    slots: int
    description: str = ""
    include_deferred: bool = False


@dataclass(frozen=True)
class Objects:
    connections: tuple[Connection, ...] = ()
    variables: tuple[Variable, ...] = ()
    pools: tuple[Pool, ...] = ()


class AsWritten(yaml.SafeLoader):
    """Keeps as text what YAML would change: the password 0123, the version 1.10, the country NO, a date."""


def scalar_as_written(_: yaml.SafeLoader, node: yaml.ScalarNode) -> Any:
    written = str(node.value)
    if written.lower() in ("true", "false"):
        return written.lower() == "true"
    try:
        number = json.loads(written)
    except ValueError:
        return written
    return number if json.dumps(number) == written else written


for tag in ("bool", "int", "float", "timestamp", "value"):
    AsWritten.add_constructor(f"tag:yaml.org,2002:{tag}", scalar_as_written)


def text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def fields_of_uri(uri: str) -> dict[str, Any]:
    scheme, separator, rest = uri.strip().partition("://")
    if not separator:
        raise ValueError("its address must look like postgres://user:password@host:5432/database")
    # Airflow lets the host have a protocol of its own, as in http://https://example.com.
    protocol = re.match(r"(\w+://)?", rest)
    prefix = protocol[0] if protocol else ""
    try:
        parts = urlsplit("//" + rest.removeprefix(prefix))
        port = parts.port
    except ValueError:
        raise ValueError("its address has no valid port. Percent-encode any / ? # [ or ] in the password") from None
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
    return {
        "conn_type": "postgres" if scheme == "postgresql" else scheme.replace("-", "_"),
        "host": prefix + unquote(host),
        "login": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "schema": unquote(parts.path[1:]),
        "port": port,
        "extra": query.get("__extra__", query),
    }


def extra_of(given: Any) -> dict[str, Any]:
    try:
        extra = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        extra = None
    if not isinstance(extra, dict):
        raise ValueError('its extra must be names with values, such as {"sslmode": "require"}')
    return extra


def connection(conn_id: str, given: Any) -> Connection:
    """`given` is an address, or the connection's fields. Raises ValueError."""
    if isinstance(given, str):
        given = json.loads(given) if given.lstrip().startswith("{") else {"uri": given}
    if not isinstance(given, dict):
        raise ValueError('it must be an address, or look like {"conn_type": "postgres", "host": "db"}')
    refuse_unknown(given, CONNECTION_FIELDS)
    if given.get("uri") and not given.get("host"):
        given = {**given, **fields_of_uri(text(given["uri"]))}
    if not given.get("conn_type"):
        raise ValueError("it needs a conn_type, such as postgres, aws or http")
    port = text(given.get("port")).strip()
    if not re.fullmatch(r"[0-9]{0,5}", port):
        raise ValueError("its port must be a whole number")
    return Connection(
        conn_id,
        text(given["conn_type"]).strip().lower(),
        port=int(port) if port else None,
        extra=extra_of(given.get("extra") or given.get("extra_dejson") or {}),
        **{name: text(given.get(name)) for name in CONNECTION_TEXTS},
    )


def variable(key: str, given: Any) -> Variable:
    if isinstance(given, dict) and "value" in given:
        return Variable(key, text(given["value"]), text(given.get("description")))
    return Variable(key, text(given))


def pool(name: str, given: Any) -> Pool:
    if not isinstance(given, dict):
        raise ValueError('it must look like {"slots": 2}')
    slots, deferred = given.get("slots"), given.get("include_deferred", False)
    if not re.fullmatch(r"-1|[0-9]+", str(slots).strip()):
        raise ValueError(f"its slots must be a whole number, not {slots!r}")
    if not isinstance(deferred, bool):
        raise ValueError("its include_deferred must be true or false, without quotes")
    return Pool(name, int(str(slots)), text(given.get("description")), deferred)


BUILDERS: dict[str, Callable[[str, Any], Any]] = {"connections": connection, "variables": variable, "pools": pool}


def refuse_unknown(given: dict[Any, Any], known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"{unknown[0]!r} is not known there. Use {', '.join(known)}")


def load(root: Path, name: str) -> dict[Any, Any]:
    path = root / name
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise LabError(f"{name}, in `objects` in lab.toml, must be a .json, .yaml or .yml file.")
    try:
        written = path.read_text(encoding="utf-8-sig")
        document = json.loads(written) if path.suffix.lower() == ".json" else yaml.load(written, AsWritten)
    except OSError as error:
        raise LabError(f"Cannot read {name}: {error.strerror}. Correct `objects` in lab.toml.") from None
    except UnicodeDecodeError:
        raise LabError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise LabError(f"Line {error.lineno} of {name} is not valid JSON: {error.msg}.") from None
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f"Line {mark.line + 1} of {name}" if mark else name
        raise LabError(f"{place} is not valid YAML. Indent with spaces, and quote values that hold * : or #.") from None
    if not isinstance(document, dict | None):
        raise LabError(f'{name} must give each entry under its name, such as {{"my_pool": {{"slots": 2}}}}.')
    return document or {}


def astro_entries(name: str, lists: dict[Any, Any]) -> Iterator[tuple[str, str, Any]]:
    place = "under `airflow`"
    try:
        refuse_unknown(lists, list(ASTRO))
        for kind, (name_field, fields) in ASTRO.items():
            given, place = lists.get(kind) or [], kind
            if not isinstance(given, list):
                raise ValueError(f"each entry must start with `- {name_field}:`")
            for number, entry in enumerate(given, 1):
                place = f"entry {number} of {kind}"
                if not isinstance(entry, dict | None):
                    raise ValueError(f"it must start with `- {name_field}:`")
                # The file that Astro starts with has one entry of each kind, blank but for an example's extra.
                if not entry or not any(value for key, value in entry.items() if key != "conn_extra"):
                    continue
                known = [name_field, *fields]
                spellings = {other: own for other, own in OTHER_SPELLINGS.items() if own in known}
                entry = {spellings.get(key, key): value for key, value in entry.items()}
                refuse_unknown(entry, known)
                if not text(entry.get(name_field)):
                    raise ValueError(f"it needs a {name_field}")
                yield kind, text(entry[name_field]), {ours: entry.get(theirs) for theirs, ours in fields.items()}
    except ValueError as error:
        raise LabError(f"In {name}, {place}: {error}.") from None


def kind_by_content(value: Any) -> str | None:
    if not isinstance(value, dict):
        # An address can be a connection, or the value of a variable.
        return None if "://" in text(value) else "variables"
    if "slots" in value:
        return "pools"
    if "conn_type" in value or "uri" in value:
        return "connections"
    return "variables" if "value" in value else None


def kind_of_file(name: str, document: dict[Any, Any]) -> str:
    path = Path(name.lower())
    for part in (path.stem, path.parent.name):
        named = [kind for kind, word in WORDS_IN_FILE_NAMES.items() if re.search(f"(?<![a-z]){word}(?![a-z])", part)]
        if len(named) == 1:
            return named[0]
    kinds = {kind for value in document.values() if (kind := kind_by_content(value))}
    if len(kinds) != 1:
        raise LabError(
            f"It is not clear whether {name} holds connections, variables or pools. "
            "Keep one kind in each file, and put that word in the file's name."
        )
    return kinds.pop()


def entries(name: str, document: dict[Any, Any]) -> Iterator[tuple[str, str, Any]]:
    """The kind, the name and the content of each entry."""
    lists = document.get("airflow")
    if Path(name).stem == "airflow_settings" or (isinstance(lists, dict) and lists.keys() & ASTRO.keys()):
        if document.keys() - {"airflow", "version"} or not isinstance(lists, dict | None):
            raise LabError(f"{name} must have its connections, variables and pools indented under `airflow:`.")
        yield from astro_entries(name, lists or {})
    elif document:
        kind = kind_of_file(name, document)
        yield from ((kind, text(key), value) for key, value in document.items())


def read(root: Path, names: Sequence[str]) -> Objects:
    """Where two entries have the same name, the later one wins, as it would in Airflow's own import."""
    found: dict[str, dict[str, Any]] = {kind: {} for kind in BUILDERS}
    for name in names:
        for kind, key, given in entries(name, load(root, name)):
            try:
                found[kind][key] = BUILDERS[kind](key, given)
            except (ValueError, TypeError) as error:
                raise LabError(f"In {name}, {kind.removesuffix('s')} {key!r}: {error}.") from None
    return Objects(**{kind: tuple(by_name.values()) for kind, by_name in found.items()})
