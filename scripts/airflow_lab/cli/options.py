"""Options that several commands take."""

import json
import shlex
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from airflow_lab.errors import LabError
from airflow_lab.hints import option


class Format(StrEnum):
    text = "text"
    json = "json"


Dag = Annotated[str, Option(help="The DAG's id.")]
Date = Annotated[str | None, Option(help="A logical date: 2024-01-15 or 2024-01-15T06:00.")]
Month = Annotated[str | None, Option(help="A month of data: 2024-01.")]
First = Annotated[str | None, Option("--from", help="The first date or month.")]
Last = Annotated[str | None, Option("--to", help="The last date or month, included.")]
Conf = Annotated[str | None, Option(help="The run's conf, as a JSON object.")]
Formatted = Annotated[Format, Option("--format")]
# Make can only pass values, so `--yes 1` and `--yes` are the same.
SWITCHES = ("--yes", "--force", "--empty", "--record")


def parse_conf(text: str | None) -> dict[str, Any]:
    example = option("conf", '{"key": "value"}')

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        conf = json.loads(text or "{}", parse_constant=refuse)
    except ValueError as error:
        raise LabError(f"{option('conf')} is not JSON ({error}). Quote it like this: {example}") from None
    if not isinstance(conf, dict):
        raise LabError(f"{option('conf')} must be a JSON object, like {example}")
    return conf


def words(args: str) -> list[str]:
    try:
        return shlex.split(args)
    except ValueError as error:
        raise LabError(f"{option('args')} cannot be split into words: {error}.") from None


def one_date(date: str | None, month: str | None) -> str | None:
    from airflow_lab import dates

    if date and month:
        raise LabError(f"Give {option('date')} or {option('month')}, not both.")
    if month:
        dates.month(month)
    return date or month or None


def one_range(month: str | None, first: str | None, last: str | None) -> tuple[str, str] | None:
    if month and (first or last):
        raise LabError(f"Give {option('month')}, or {option('from')} and {option('to')}, not both.")
    if month:
        one_date(None, month)
        return month, month
    if first and last:
        return first, last
    if first or last:
        raise LabError(f"Give both {option('from')} and {option('to')}.")
    return None


def normalise(arguments: list[str]) -> list[str]:
    """Turns what make passes (`--DAG=x`, `--YES=1`) into ordinary options."""
    result: list[str] = []
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if result and result[-1] in SWITCHES and argument in ("0", "1"):
            name, equals, value = result.pop(), "=", argument
        if name.startswith("--") and name.lower() in SWITCHES and equals:
            if value.lower() in ("1", "y", "yes", "true"):
                result.append(name.lower())
        elif name.startswith("--") and name[2:].isupper():
            result.append(name.lower() + equals + value)
        else:
            result.append(argument)
    return result
