"""The `lab` fixture. pytest loads this module in every run, so it imports the lab only when a test asks for it."""

from collections.abc import Generator, Iterator
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

import pytest

from airflow_lab.errors import LabError

if TYPE_CHECKING:
    from airflow_lab.testing.fixture import DisposableLab

PACKAGE = Path(__file__).parent.parent


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("airflow-lab").addoption(
        "--keep-lab",
        action="store_true",
        help="Leave the sandbox running, with its data, and use it again next time. "
        "The next run without this option removes it.",
    )


@pytest.fixture(scope="session")
def lab(pytestconfig: pytest.Config) -> Iterator["DisposableLab"]:
    """A sandbox: a sealed, disposable cluster with this project's DAGs, shared by the whole test run."""
    from airflow_lab.testing import fixture

    try:
        with fixture.running(pytestconfig.rootpath, keep=pytestconfig.getoption("keep_lab")) as started:
            yield started
        return
    except LabError as error:
        problem = str(error)
    pytest.fail(f"The lab could not start. {problem}", pytrace=False)


def end_at_the_callers_line(step: TracebackType) -> None:
    """A LabError's message says all, and the lab's own frames would bury it."""
    while step.tb_next and PACKAGE not in Path(step.tb_next.tb_frame.f_code.co_filename).parents:
        step = step.tb_next
    step.tb_next = None


def lab_of(item: pytest.Item) -> "DisposableLab | None":
    """A project may have a fixture of its own by that name."""
    used = (getattr(item, "funcargs", None) or {}).get("lab")
    return used if hasattr(used, "begin_test") else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if used := lab_of(item):
        used.begin_test()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if call.excinfo and isinstance(call.excinfo.value, LabError):
        end_at_the_callers_line(call.excinfo.tb)
    report = yield
    if report.failed and (used := lab_of(item)):
        report.sections += used.report_sections()
    return report
