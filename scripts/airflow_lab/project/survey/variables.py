"""Environment variables: what ${NAME} stands for, and which ones may be written into lab.toml."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from dotenv.parser import parse_stream

from airflow_lab.project.survey import files

# Takes the place of a value that is secret, or that only running the code would tell. It never reaches lab.toml.
UNKNOWN = "\ufffd"
SAMPLES = (".env.example", ".env.sample", ".env.template", "env.example", ".env_example", "example.env")
REFERENCE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?:(:?[-?+])((?:[^{}]|\{[^{}]*\})*))?\}")
SECRET_NAME = re.compile(r"(?i)PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|WEBHOOK|AUTH|DSN|SALT|(^|_)(PW|PAT)$")
SECRET_VALUE = re.compile(r"(?i)://[^/\s]*@|(pass\w*|pwd|secret|token|key|sig)\w*['\"]?\s*[=:]|hooks\.|/webhook")
HARMLESS_NAME = re.compile(
    r"(HOST|PORT|USER|USERNAME|DB|DATABASE|DB_?NAME|SCHEMA|BUCKET(_NAME)?|CONN_ID|DIR|ENDPOINT)$"
)
# No login, and no dotted name, which could be production's.
HARMLESS_VALUE = re.compile(r"\.{0,2}(http://)?[\w/-]*(:\d+)?")
WIRING = re.compile(
    r"AIRFLOW__.*|_AIRFLOW_.*|_PIP_.*|PIP_.*|UV_.*|MWAA__.*|ASTRO.*|LAB_.*"
    r"|AIRFLOW_(HOME|CONFIG|UID|GID|VERSION|PROJ_DIR|IMAGE_NAME)"
    r"|PATH|HOME|USER|VIRTUAL_ENV|DEBIAN_FRONTEND|DUMB_INIT_SETSID|CONNECTION_CHECK_MAX_COUNT|(?i:.*_PROXY)"
    r"|SSL_CERT_FILE|REQUESTS_CA_BUNDLE|DOCKER_HOST"
)
# The settings of Airflow's that change what a DAG does. All others are about the cluster, which is the lab's.
FOR_DAGS = re.compile(
    r"AIRFLOW__CORE__(DEFAULT_TIMEZONE|ALLOWED_DESERIALIZATION_.*|DAGBAG_IMPORT_TIMEOUT|DEFAULT_TASK_.*|MAX_MAP_LENGTH"
    r"|MAX_ACTIVE_.*|DAG_IGNORE_FILE_SYNTAX|DAG_DISCOVERY_SAFE_MODE)"
    r"|AIRFLOW__SCHEDULER__(CREATE_\w+_INTERVALS|CATCHUP_BY_DEFAULT)"
    r"|AIRFLOW__COSMOS__(?!REMOTE).*"
)
TAKEN_HOSTS = ("localhost", "redis", "gateway", "api-server", "scheduler", "dag-processor", "triggerer", "worker")
ALREADY_IMPORTABLE = re.compile(r"(/opt/airflow|/usr/local/airflow)(/dags|/plugins|/config)?/?|")


def env_file(path: Path) -> dict[str, str]:
    return {line.key: line.value or "" for line in parse_stream(io.StringIO(files.read(path))) if line.key}


def without_secrets(values: Mapping[str, str]) -> dict[str, str]:
    """Any name in a private file may hold a secret, so only those that plainly do not are kept."""
    return {
        name: value if HARMLESS_NAME.search(name) and HARMLESS_VALUE.fullmatch(value) else UNKNOWN
        for name, value in values.items()
    }


def shareable(path: Path) -> dict[str, str]:
    """What may be shared of a private file such as .env, with the rest from its published sample."""
    samples = (f"{path.name}.example", *SAMPLES) if path.name == ".env" else (f"{path.name}.example",)
    published = {name: value for sample in samples for name, value in env_file(path.parent / sample).items() if value}
    private = without_secrets(env_file(path))
    return private | published | {name: value for name, value in private.items() if value != UNKNOWN}


def fill_in(written: str, values: Mapping[str, str]) -> str:
    """Replaces $NAME, ${NAME} and ${NAME:-default}, as Compose and Dockerfiles do."""

    def replacement(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        value, operator = values.get(match[1] or match[2], UNKNOWN), match[3] or ""
        is_set = value not in ("", UNKNOWN)
        if operator.endswith("+"):
            return fill_in(match[4], values) if is_set else ""
        return fill_in(match[4], values) if operator.endswith("-") and not is_set else value

    return REFERENCE.sub(replacement, written)


def is_local(host: str) -> bool:
    """Whether it is a name that only a container can have, so that a stand-in can take it."""
    return bool(re.fullmatch(r"[A-Za-z][\w-]*", host)) and host not in TAKEN_HOSTS


def leads_to(value: str, public: set[str]) -> bool:
    """Whether it is a part of a stand-in's address, or a URL with such a host."""
    return value in public or bool(public & set(re.findall(r"(?://|@|^)([\w-]+)(?::\d|/)", value)))


def is_secret(name: str, value: str, public: set[str]) -> bool:
    if value in public or value.lower() in ("true", "false"):
        return False
    if login := re.fullmatch(r"[\w+]+://[^/@\s]*:([^/@\s]*)@([^:/]+)[^?]*(\?sslmode=\w+)?", value):
        return not (is_local(login[2]) and unquote(login[1]) in public)
    return bool(SECRET_NAME.search(name) or SECRET_VALUE.search(value))


def for_lab(given: Mapping[str, str], public: set[str], notes: list[str]) -> dict[str, str]:
    """The [env] table. A stand-in's password is no secret, and code that reads it from a variable needs it."""
    kept, private = {}, []
    for name, value in given.items():
        if name == "PYTHONPATH":
            parts = value.replace(UNKNOWN, "").split(":")
            value = ":".join(part for part in parts if not ALREADY_IMPORTABLE.fullmatch(part))
        if not value or not re.fullmatch(r"[\w.-]+", name) or (WIRING.fullmatch(name) and not FOR_DAGS.fullmatch(name)):
            continue
        if UNKNOWN in value or is_secret(name, value, public):
            private.append(name)
        else:
            kept[name] = value
    if kept:
        notes.append(f"Environment variables: {files.some(kept)}.")
    if any(name.startswith("AIRFLOW__") and name not in kept for name in given):
        notes.append("Settings of Airflow's own database, executor, logins and the like are left to the lab.")
    if "AIRFLOW__CORE__XCOM_BACKEND" in given:
        notes.append("The project's XCom backend is not taken over: XComs stay in Airflow's database.")
    if private:
        notes.append(
            f"Not copied, being secret or not set: {files.some(private, 20)}. "
            "Set those that DAGs need in .env, and name them in `carry` for drills."
        )
    return kept
