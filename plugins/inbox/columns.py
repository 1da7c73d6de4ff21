"""Declared columns, and which text counts as a value of each type.

Postgres alone would take too much: it reads 01/02/2024 as January, 'yesterday' as a date and 'NaN' as
money, drops time zones and rounds. So text must have one clear reading before it is sent.
"""

import re
from dataclasses import dataclass

from inbox import dates
from inbox.csv_text import with_decimal_point

DECLARATION = re.compile(
    r"(?P<kind>text|integer|bigint|boolean|date|timestamp|timestamptz|double precision|numeric)"
    r"(?P<size>(?<=numeric)\(\d+, ?(?P<scale>\d+)\))?(?P<required> not null)?"
)
DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
CLOCK = r"[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
FORMS = {
    "text": (r"(?s)[^\x00]*", "text"),
    "integer": (r"[-+]?\d+", "a whole number"),
    "bigint": (r"[-+]?\d+", "a whole number"),
    "boolean": (r"(?i)true|false|t|f|yes|no|y|n|1|0", "true or false"),
    "date": (rf"{DAY}([T ]00:00(:00(\.0+)?)?)?", "a date, such as 2024-01-15"),
    "timestamp": (rf"{DAY}({CLOCK})?", "a time with no zone, such as 2024-01-15 08:30:00"),
    "timestamptz": (rf"{DAY}{CLOCK} ?(Z|[-+]\d\d(:?\d\d)?)", "a time with its zone, such as 2024-01-15T08:30:00Z"),
    "double precision": (r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", "a plain number, such as 1234.5"),
    "numeric": (r"[-+]?(\d+\.?\d*|\.\d+)", "a plain number, such as 1234.5"),
}
# The types that hold a date, and what may follow the date in each.
CLOCKS = {"date": ("", *dates.CLOCKS), "timestamp": ("", *dates.CLOCKS), "timestamptz": dates.ZONED_CLOCKS}


def plain(name: str) -> str:
    """`Booking ID` and `booking_id` are the same column."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    sql_type: str
    required: bool
    form: str
    meaning: str

    @classmethod
    def declare(cls, name: str, declaration: str) -> "Column":
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", name):
            raise ValueError(f"{name!r} must be lower-case letters, digits and underscores")
        if not (parts := DECLARATION.fullmatch(declaration.lower())):
            raise ValueError(f"{name} has the type {declaration!r}; choose from {', '.join(FORMS)}, numeric(10,2)")
        form, meaning = FORMS[parts["kind"]]
        if scale := parts["scale"]:
            # Padding zeros are harmless, except in 1.200, which may be twelve hundred.
            padded = rf"\.\d{{{scale}}}0{{{max(1, 4 - int(scale))},}}"
            form = rf"[-+]?(\d+(\.\d{{0,{scale}}}|{padded})?|\.\d{{1,{max(1, int(scale))}}})"
            meaning = f"a plain number with at most {scale} decimals, such as 1234.5"
        return cls(name, parts["kind"], parts[0], bool(parts["required"]), form, meaning)

    @property
    def cleaned(self) -> str:
        """DuckDB SQL for the value as Postgres should get it."""
        text = f"nullif(trim({quoted(self.name)}::VARCHAR), '')"
        if self.kind in ("numeric", "double precision"):
            return with_decimal_point(text)
        if self.kind in ("integer", "bigint"):
            return rf"if(contains({text}, '.'), regexp_replace({text}, '\.00?$', ''), {text})"
        return text

    def respelled(self, reading: dates.Reading) -> str:
        """DuckDB SQL over the cleaned value, for a date with the year first.

        A value that has the year first already stays letter for letter, because a file is known by its values.
        """
        name = quoted(self.name)
        text = f"{reading.sql(name)}::VARCHAR"
        if self.kind == "date":
            text = f"replace({text}, ' 00:00:00', '')"
        if self.kind == "timestamptz":
            text = f"{text} || 'Z'"
        return f"if({self.is_bad}, coalesce({text}, {name}), {name})"

    @property
    def is_bad(self) -> str:
        """DuckDB SQL over the cleaned value."""
        return f"coalesce(NOT regexp_full_match({quoted(self.name)}, '{self.form}'), {self.required})"
