"""Spells a command the way the user called the tool: `make up WORKERS=2`, or `airflow-lab up --workers 2`."""

import os
import shlex


def through_make() -> bool:
    """compose/lab.mk sets this variable."""
    return os.environ.get("AIRFLOW_LAB_THROUGH_MAKE") == "1"


def option(name: str, value: object = None) -> str:
    """An option's name, or the option with a value. `True` is the value of a switch."""
    spelled = name.upper() if through_make() else f"--{name}"
    if value is None:
        return spelled
    if value is True:
        return f"{spelled}=1" if through_make() else spelled
    return f"{spelled}{'=' if through_make() else ' '}{shlex.quote(str(value))}"


def line(name: str, **options: object) -> str:
    """A command that can be pasted into a shell."""
    program = "make" if through_make() else "airflow-lab"
    return " ".join([program, name, *(option(key, value) for key, value in options.items())])


def command(name: str, **options: object) -> str:
    """The same in backticks, for use inside a sentence."""
    return f"`{line(name, **options)}`"
