"""Turns JSON into rows that remember what they were nested in."""

import json
import re
from collections.abc import Iterator
from typing import Any

from airflow_lab.stores.contents import Record

# A key such as a date or an id is data, and does not name a field.
DATA_KEY = re.compile(r"\d|[0-9a-f]{8}", re.IGNORECASE)
MOST_KEYS = 200
NOT_BLANK = re.compile(r"\S")


def documents(text: str) -> Iterator[Any]:
    """One document or many, on one line or several. Numbers stay as they were spelled."""
    decoder, position = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), 0
    while found := NOT_BLANK.search(text, position):
        document, position = decoder.raw_decode(text, found.start())
        yield document


def records(text: str) -> Iterator[Record]:
    """An object is a row, with its nested objects flattened. Each item of a list is a row of its own.

    An item's row repeats its parent's fields, so that an item which moves to another parent is another row.
    """
    items = list(documents(text))
    if len(items) == 1:
        if not isinstance(items[0], list):
            yield from _rows(items[0], "", {}, None)
            return
        items = items[0]
    for position, item in enumerate(items):
        yield from _rows(item, "", {}, position)


def _rows(value: Any, path: str, inherited: Record, position: int | None) -> Iterator[Record]:
    """`position` is the value's place in its list, if it is in one."""
    own: dict[str, str | None] = {}
    children: list[tuple[Any, str, Record, int | None]] = []
    if isinstance(value, list) and position is not None and 0 < len(value) <= MOST_KEYS:
        # A list in a list is a row whose fields have no names.
        pending = [(f"{path}[{number}]", part) for number, part in enumerate(value)]
    else:
        pending = [(path, value)]
    for name, part in pending:
        if part and isinstance(part, dict):
            for key, inner in part.items():
                if len(part) > MOST_KEYS or DATA_KEY.match(key):
                    children.append((inner, f"{name}{{}}", {f"{name}{{key}}": key}, None))
                else:
                    pending.append((f"{name}.{key}" if name else key, inner))
        elif part and isinstance(part, list):
            children += [(item, f"{name}[]", {}, number) for number, item in enumerate(part)]
        else:
            own[name or "value"] = part if part is None or isinstance(part, str) else json.dumps(part)
    if own:
        # The count tells apart two parents whose only other difference is a random id.
        count = {f"{path}(items)": str(len(children))} if children and position is not None else {}
        yield {**inherited, **own, **count}
    elif position is not None:
        # A parent with no fields is known only by its place.
        own[f"{path}(position)"] = str(position)
    for child, name, keyed, number in children:
        yield from _rows(child, name, {**inherited, **own, **keyed}, number)
