"""The inbox's code for CSV and dates, so that `seed` reads a file just as the inbox does.

That code lives in plugins/, which is deployed without this package. It is loaded by its path in the bundled copy:
`import inbox` would find the project's own plugins, which the user may have changed or removed.
"""

import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from airflow_lab.project import bundled

__all__ = ["csv_text", "dates"]


def load(name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{__name__}_{name}", bundled.ROOT / "plugins/inbox" / f"{name}.py")
    assert spec
    assert spec.loader
    # Dataclasses look their module up by name.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from inbox import csv_text, dates
else:
    csv_text, dates = load("csv_text"), load("dates")
