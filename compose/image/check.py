"""Proves that what install.py added imports, and that Airflow and Celery still work beside it.

Packages often declare looser requirements than they have, so a successful installation proves neither.
"""

import faulthandler
import importlib
import importlib.metadata
import json
import os
import re
import subprocess
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SECONDS = 600
WORKER_SECONDS = 120
HERE = Path.cwd()
SETTINGS = {
    "HOME": str(HERE),
    "TMPDIR": str(HERE),
    "PYTHONDONTWRITEBYTECODE": "1",
    "AIRFLOW_HOME": str(HERE / "airflow-home"),
    "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    # Never opened, but Airflow loads the driver that it names.
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg:///airflow?host={HERE}",
    "AIRFLOW__CELERY__BROKER_URL": f"redis+socket://{HERE}/redis.sock",
    "AIRFLOW__CELERY__RESULT_BACKEND": f"redis+socket://{HERE}/redis.sock",
    "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR",
}
EVERY_TASK_NEEDS = ("airflow.sdk.execution_time.task_runner", "airflow.providers.celery.executors.celery_executor")
SERVICES_NEED = (
    "airflow.api_fastapi.app",
    "airflow.api_fastapi.core_api.routes.public",
    "airflow.api_fastapi.execution_api.routes",
    "airflow.dag_processing.manager",
    "airflow.jobs.scheduler_job_runner",
    "airflow.jobs.triggerer_job_runner",
    "uvicorn",
)
CELERY_AND_ITS_PARTS = {"celery", "kombu", "billiard", "redis", "amqp", "vine", "click"}
# Some wheels carry these by mistake.
NOT_THE_PACKAGE = re.compile(r"_.*|tests?|testing|docs?|examples?|samples?|scripts|benchmarks?|build|setup|conftest")


@contextmanager
def must_work(otherwise: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/site-packages/" in frame.filename]
        place = f" (in {frames[-1].filename.partition('/site-packages/')[2]})" if frames else ""
        print(f"{otherwise}: {type(error).__name__}: {error}{place}", flush=True)
        # A library may have started threads that would keep the process alive.
        os._exit(1)


def import_any(modules: list[str]) -> None:
    """Raises the first one's error if none of them imports."""
    errors = []
    for module in modules:
        try:
            importlib.import_module(module)
            return
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def modules_of(package: importlib.metadata.Distribution) -> list[str]:
    """Its outermost modules, or only the one that has the package's own name."""
    paths = [file.parts for file in package.files or [] if file.suffix in (".py", ".so")]
    names = [(*folders, file.partition(".")[0]) for *folders, file in paths]
    names = [name[:-1] if name[-1] == "__init__" else name for name in names]
    names = [name for name in names if name and all(map(str.isidentifier, name))]
    names = [name for name in names if not NOT_THE_PACKAGE.fullmatch(name[0])]
    depth = min(map(len, names), default=0)
    outermost = sorted({".".join(name) for name in names if len(name) == depth})
    own = [name for name in outermost if name.lower().replace(".", "_") == re.sub(r"[-.]", "_", package.name.lower())]
    return own or outermost


def check_provider(entry: importlib.metadata.EntryPoint) -> None:
    """A provider's top module imports almost nothing, so this tries its hooks and one of its operators."""
    from airflow.exceptions import AirflowOptionalProviderFeatureException

    about = entry.load()()
    hooks = [kind["hook-class-name"].rpartition(".")[0] for kind in about.get("connection-types", [])]
    operators = [module for group in about.get("operators", []) for module in group["python-modules"]]
    lacking = []
    for hook in hooks:
        try:
            importlib.import_module(hook)
        except AirflowOptionalProviderFeatureException:
            pass
        except ModuleNotFoundError as error:
            # One hook among several may need an extra, or another provider, that the project did not ask for.
            if re.match(r"airflow\.(?!providers\.)", error.name or ""):
                raise
            lacking.append(error)
    if hooks and len(lacking) == len(hooks):
        raise lacking[0]
    with suppress(AirflowOptionalProviderFeatureException):
        import_any(operators)


def check_package(name: str) -> None:
    package = importlib.metadata.distribution(name)
    with must_work(f"{name} {package.version} does not import"):
        import_any(modules_of(package))
        if name.startswith("apache-airflow-providers-"):
            for entry in package.entry_points.select(group="apache_airflow_provider"):
                check_provider(entry)


def start_a_worker() -> None:
    """Celery imports well with versions of its parts on which it cannot start."""
    from airflow.providers.celery.executors.celery_executor import app

    log = HERE / "worker.log"
    redis = ["redis-server", "--port", "0", "--unixsocket", f"{HERE}/redis.sock", "--save", ""]
    command = ["airflow", "celery", "worker", "--concurrency=1", "--skip-serve-logs", "--without-mingle"]
    # Both end with the container.
    with log.open("w") as output:
        subprocess.Popen(redis, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        worker = subprocess.Popen(command, stdout=output, stderr=output)
    deadline = time.monotonic() + WORKER_SECONDS
    while worker.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        if (HERE / "redis.sock").exists() and app.control.ping(timeout=0.5, limit=1):
            return
    raise RuntimeError("\n".join(log.read_text().splitlines()[-6:]))


def main() -> None:
    os.environ.update(SETTINGS)
    warnings.simplefilter("ignore")
    faulthandler.enable()
    faulthandler.dump_traceback_later(SECONDS, exit=True)
    changes = json.loads(Path("changes.json").read_bytes())
    moved = f" after moving {', '.join(changes['moved'])}" if changes["moved"] else ""
    # The services take seconds to import, and a package that moves nothing leaves them as they were.
    with must_work(f"Airflow does not import{moved}"):
        for module in (*EVERY_TASK_NEEDS, *(SERVICES_NEED if moved else ())):
            importlib.import_module(module)
    for name in changes["check"]:
        check_package(name)
    if CELERY_AND_ITS_PARTS & set(changes["moved"]):
        with must_work(f"A Celery worker does not start{moved}"):
            start_a_worker()
    os._exit(0)


if __name__ == "__main__":
    main()
