"""lab.toml: all that a team shares about its lab. docs/lab-toml.md explains each key."""

import re
import tomllib
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from airflow_lab import __version__
from airflow_lab.errors import LabError, unknown
from airflow_lab.files import read_text
from airflow_lab.project import stand_ins
from airflow_lab.project.stand_ins import StandIn

FILE = "lab.toml"
# Used where they exist, so they may be named before they do.
USUAL_REQUIREMENTS = "compose/requirements.txt"
USUAL_COMPOSE = "compose/compose.override.yaml"
USUAL_POOLS = "dags/pools.json"

Text = Annotated[str, Meta(description="a text in quotes")]
Texts = Annotated[list[str], Meta(description='a list, such as ["a", "b"]')]
OneOrMore = Annotated[str | list[str], Meta(description='a path in quotes, or a list such as ["a", "b"]')]
FileOrLines = Annotated[str | list[str], Meta(description='the path of a file, or a list such as ["a", "b"]')]
Switch = Annotated[bool, Meta(description="true or false, without quotes")]


class Drill(Struct, frozen=True, omit_defaults=True):
    """[drills.<dag>]: what one DAG needs for a drill."""

    date: Text = ""
    """The logical date to drill. By default, the latest that has never run."""
    conf: Annotated[dict[str, Any], Meta(description='a table, such as { key = "value" }')] = {}
    after: Texts = []
    """DAGs to run first, for the same dates."""
    files: Annotated[dict[str, str], Meta(description='a table, such as { "inbox/a.csv" = "samples/a.csv" }')] = {}
    """Where to put an input file, and the project's file to put there."""
    seed: Texts = []
    """Input for the project's example to publish."""
    ignore: Texts = []
    """Tables, columns and files not to compare."""
    snapshots: Texts = []
    """Tables and files that hold the last run's state, which `order` therefore skips."""
    stub: Texts = []
    """Tasks that succeed without running."""
    without: Texts = []
    """Scenarios that this DAG is not meant to survive."""
    open: Texts = []
    """Hosts, each with its port, that are really reached in every trial."""
    timeout: Annotated[int, Meta(gt=0, description="a whole number of seconds")] = 1800
    """How long a clean run may take."""


class Host(Struct, frozen=True, omit_defaults=True):
    """[hosts."<name>"]: how a sandbox answers for one host."""

    replies: Text = ""
    """The folder whose files answer its reads."""
    reads: Texts = []
    """Requests that change nothing whatever their method, such as "POST /oauth/token"."""
    repeatable: Texts = []
    """Writes that may arrive twice."""
    service: Switch = False
    """The host is one of the project's Compose services, and runs inside the sandbox."""


class Config(Struct, frozen=True, omit_defaults=True):
    """The top level. Paths are relative to the file."""

    tool: Text = ""
    """The versions of airflow-lab that may run this project, such as ">=0.2"."""
    dags: Text = "dags"
    plugins: Text = "plugins"
    folders: Texts = []
    """More folders for the containers: "include" is under Airflow's home, and "events:/data" at that path."""
    requirements: FileOrLines = USUAL_REQUIREMENTS
    packages: FileOrLines = ""
    """Debian's."""
    compose: OneOrMore = USUAL_COMPOSE
    """Compose files that add to the lab's own."""
    objects: OneOrMore = USUAL_POOLS
    migrations: Annotated[
        str | list[str] | dict[str, str | list[str]],
        Meta(description='a pattern such as "sql/*.sql", a list of them, or a table of those by database'),
    ] = ""
    """.sql files to apply once each. By default, */migrations/*.sql in the plugins folder, to the warehouse."""
    buckets: Texts = []
    dbt: Switch = False
    queues: Texts = []
    """Served besides `default`."""
    carry: Texts = []
    """What a sandbox may have of the user's secrets and outside mounts."""
    env: dict[str, Annotated[str | int | float | bool, Meta(description="a text in quotes")]] = {}
    stand_ins: dict[str, Text] = {}
    """For each connection id that the lab answers itself, what answers it."""
    hosts: dict[str, Host] = {}
    drills: dict[str, Drill] = {}

    def drill(self, dag_id: str) -> Drill:
        return self.drills.get(dag_id, Drill())

    @property
    def declared_stand_ins(self) -> dict[str, StandIn]:
        return {name: stand_ins.parse(text) for name, text in self.stand_ins.items()}

    @property
    def stand_in_services(self) -> list[str]:
        """Buckets alone start S3 too, for a project that uses boto3 and no connection."""
        wanted = {getattr(one, "service", None) for one in self.declared_stand_ins.values()}
        return [
            name for name in stand_ins.SERVICES if name in wanted or (name == stand_ins.S3.service and self.buckets)
        ]

    @property
    def migration_patterns(self) -> dict[str, list[str]]:
        """By the name of a database, or the id of its stand-in."""
        given = self.migrations if isinstance(self.migrations, dict) else {"warehouse": self.migrations}
        return {database: listed(patterns) for database, patterns in given.items() if patterns}

    @property
    def all_queues(self) -> list[str]:
        return list(dict.fromkeys(["default", *self.queues]))

    @property
    def named_files(self) -> dict[str, list[str]]:
        """The files that the top level names, by key."""
        files = {"compose": listed(self.compose), "objects": listed(self.objects)}
        either = {"requirements": self.requirements, "packages": self.packages}
        return files | {key: listed(value) for key, value in either.items() if isinstance(value, str)}

    @property
    def environment(self) -> dict[str, str]:
        return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in self.env.items()}


Table = TypeVar("Table", bound=Struct)


def listed(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value] if value else []


def split_address(address: str) -> tuple[str, int | None]:
    name, _, port = address.partition(":")
    return name.lower(), int(port) if port else None


def require_address(place: tuple[str, ...], address: str, *, with_port: bool) -> None:
    found = re.fullmatch(r"([\w.-]+)(?::(\d{1,5}))?", address)
    if not found or not re.search(r"[^\d.]", found[1]) or (with_port and not found[2]) or int(found[2] or 1) > 65535:
        form = (
            'a name with its port, such as "db.example.com:5432"' if with_port else 'a name, such as "api.example.com"'
        )
        raise mistake(place, f"{address!r} must be {form}, with no http://, path or IP address.")


def heading(*keys: str) -> str:
    """A table's heading as it is written in the file."""
    return "[" + ".".join(key if re.fullmatch(r"[\w-]+", key) else f'"{key}"' for key in keys) + "]"


def mistake(place: tuple[str, ...], problem: object) -> LabError:
    return LabError(f"{FILE}, {heading(*place)}: {problem}" if place else f"{FILE}: {problem}")


def table(kind: type[Table], given: dict[str, Any], place: tuple[str, ...]) -> Table:
    """Converts key by key, because msgspec's own errors do not say which DAG or host they are about."""
    kinds = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for key, value in given.items():
        if key not in kinds:
            refuse_misplaced(key, place)
            dotted = " A name with a dot needs quotes." if place and isinstance(value, dict) else ""
            raise mistake(place, f"{unknown('key', key, kinds)}{dotted}")
    return kind(**{key: converted(kinds[key], value, place, key) for key, value in given.items()})


def refuse_misplaced(key: str, place: tuple[str, ...]) -> None:
    if len(place) and key in Config.__struct_fields__:
        raise mistake(place, f"{key} belongs at the top of the file, above the first [heading].")


def converted(kind: Any, value: Any, place: tuple[str, ...], key: str) -> Any:
    if get_origin(kind) is Annotated:
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError:
            raise mistake(place, f"{key} must be {get_args(kind)[1].description}, not {value!r}.") from None
    if not isinstance(value, dict):
        raise mistake(place, f"{key} must be a table, under the heading {heading(*place, key)}.")
    if get_origin(kind) is not dict:
        return table(kind, value, (*place, key))
    for name, entry in value.items():
        if not isinstance(entry, dict) and not (key == "stand_ins" and isinstance(entry, str)):
            refuse_misplaced(name, (*place, key))
    return {name: converted(get_args(kind)[1], entry, (*place, key), name) for name, entry in value.items()}


def require_version(wanted: Any) -> None:
    if not wanted or not isinstance(wanted, str):
        return
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        allowed = SpecifierSet(wanted).contains(__version__)
    except InvalidSpecifier:
        raise mistake((), f'tool must be a range of versions, such as ">={__version__}", not {wanted!r}.') from None
    if not allowed:
        raise LabError(
            f"This project needs airflow-lab {wanted} (`tool` in {FILE}), and this is {__version__}. "
            f"Install it with: pip install 'airflow-lab{wanted}'"
        )


def require_inside(root: Path, place: tuple[str, ...], key: str, name: str) -> Path:
    """A sandbox is a copy of the project's folder, so whatever the lab uses must lie within it."""
    parts = PurePosixPath(name).parts
    if not parts or parts[0] == "/" or ".." in parts or name.startswith("~") or "\\" in name:
        raise mistake(place, f'{key} must be a path below the folder of {FILE}, such as "a/b", not {name!r}.')
    return root / name


def require_path(root: Path, place: tuple[str, ...], key: str, name: str, *, folder: bool) -> None:
    path, is_right = require_inside(root, place, key, name), Path.is_dir if folder else Path.is_file
    if not is_right(path):
        parent = next(parent for parent in path.parents if parent.is_dir())
        others = [other.relative_to(root).as_posix() for other in parent.iterdir() if other.is_dir() or not folder]
        raise mistake(place, f"{key}: {unknown('folder' if folder else 'file', name, others)}")


def check_stand_ins(config: Config) -> None:
    for name, text in config.stand_ins.items():
        try:
            stand_ins.parse(text)
        except ValueError as error:
            raise mistake(("stand_ins",), f"{name}: {error}") from None
    try:
        stand_ins.check_together(config.declared_stand_ins)
        stand_ins.check_buckets(config.buckets)
    except ValueError as error:
        raise mistake((), error) from None


def check(config: Config, root: Path) -> None:
    """What types alone cannot say."""
    for key in ("dags", "plugins"):
        if (name := getattr(config, key)) != key:
            require_path(root, (), key, name, folder=True)
    for key, names in config.named_files.items():
        for name in names:
            if name not in (USUAL_REQUIREMENTS, USUAL_COMPOSE, USUAL_POOLS):
                require_path(root, (), key, name, folder=False)
    for pattern in (pattern for patterns in config.migration_patterns.values() for pattern in patterns):
        require_inside(root, (), "migrations", pattern)
    for source, _, target in (folder.partition(":") for folder in config.folders):
        if require_inside(root, (), "folders", source).is_file() or not re.fullmatch(r"(/[^:]+)?", target):
            raise mistake((), f'folders: {source!r} must be a folder, alone or with a full path, as in "events:/data".')
        if re.fullmatch(r"(/opt|/usr/local)/airflow/logs/?", target) or (not target and Path(source).name == "logs"):
            raise mistake((), f"folders: {source!r} would take the place of the task logs. Leave it out.")
    for name in config.queues:
        if not re.fullmatch(r"[\w.-]+", name):
            raise mistake((), f"queues: {name!r} must be one name, of letters, digits, dots and dashes.")
    check_stand_ins(config)
    for address, host in config.hosts.items():
        require_address(place := ("hosts", address), address, with_port=False)
        if host.replies:
            require_inside(root, place, "replies", host.replies)
        for request in (*host.reads, *host.repeatable):
            if not re.fullmatch(r"[A-Z]+ [/*]\S*", request):
                raise mistake(place, f'{request!r} must be a method and a path, such as "POST /v1/events".')
    for dag_id, drill in config.drills.items():
        for address in drill.open:
            require_address(("drills", dag_id), address, with_port=True)
    for name in config.env:
        if not re.fullmatch(r"[\w.-]+", name):
            raise mistake(("env",), f"{name!r} cannot be the name of an environment variable.")


def read(root: Path) -> Config:
    try:
        # to_builtins turns a date that was written without quotes into its text.
        document = msgspec.to_builtins(tomllib.loads(read_text(root / FILE)))
    except tomllib.TOMLDecodeError as error:
        raise LabError(f"{FILE} is not valid TOML: {error}") from None
    # First, since a later version's keys would otherwise be called mistakes.
    require_version(document.get("tool"))
    config = table(Config, document, ())
    check(config, root)
    return config
