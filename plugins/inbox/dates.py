"""Works out how a column of dates is spelled, when it is not as in 2024-01-15.

`airflow-lab seed` loads this file on its own, so it must import nothing else from plugins/.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

NAMED_MONTH = tuple(
    day.replace("%b", month)
    for day in ("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%b %d, %Y", "%b %d %Y", "%Y %b %d")
    for month in ("%b", "%B")
)
YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d")
# Countries that write dots put the day first.
DOTTED = "%d.%m.%Y"
MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
CLOCKS = tuple(
    gap + clock for gap in (" ", ", ", "T") for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f")
)
ZONED_CLOCKS = tuple(clock + zone for clock in CLOCKS for zone in ("%z", " %z"))


def is_format(text: str) -> bool:
    """Whether it gives a whole date, in codes that DuckDB knows."""
    codes = re.findall(r"%(.?)", text)
    used = set(codes)
    return (
        len(used) == len(codes)
        and used <= set("YymbBdaAHIMSfpz")
        and all(len(used & set(part)) == 1 for part in ("Yy", "mbB", "d"))
        and ("I" in used) == ("p" in used)
        # 2024-01-02 is always the 2nd of January, whatever is declared.
        and not re.match(r"%Y[-/.]%d[-/.]%m", text)
    )


def parsed(text: str, spelling: str) -> str:
    """DuckDB SQL for `text` as a timestamp, in UTC if it has a zone. Null when it is spelled another way."""
    # DuckDB would take 24 for the year 24, and words such as 'epoch' for dates.
    digits = r"\d{4}" if "%Y" in spelling else r"\d"
    if "%Y" in spelling.partition(":")[0]:
        digits = f"^[^:]*{digits}"
    time = f"try_strptime({text}, {duckdb.ConstantExpression(spelling)})"
    if "%z" in spelling:
        time = f"make_timestamp(epoch_us({time}))"
    return f"if(regexp_matches({text}, '{digits}'), {time}, NULL)"


@dataclass(frozen=True)
class Reading:
    """One way to read a column."""

    spellings: tuple[str, ...]
    stuck_at: str | None
    """The first value that it cannot read."""

    def sql(self, text: str) -> str:
        return f"coalesce({', '.join([*(parsed(text, one) for one in self.spellings), 'NULL::TIMESTAMP'])})"


def read_with(db: duckdb.DuckDBPyConnection, values: str, candidates: Sequence[str]) -> Reading:
    """Takes up only the spellings that the column uses: trying all of them on every row would be slow."""
    used: tuple[str, ...] = ()
    tries = ", ".join(f"{parsed('value', one)} IS NOT NULL" for one in candidates)
    while unread := db.execute(f"FROM ({values}) WHERE {Reading(used, None).sql('value')} IS NULL LIMIT 1").fetchall():
        fits = db.execute(f"SELECT [{tries}] FROM (SELECT ? AS value)", unread[0]).fetchall()[0][0]
        if True not in fits:
            return Reading(used, unread[0][0])
        used += (candidates[fits.index(True)],)
    return Reading(used, None)


def readings(
    db: duckdb.DuckDBPyConnection, values: str, clocks: Sequence[str], declared: str | None = None
) -> list[Reading]:
    """One reading, or two when nothing settles whether the day or the month comes first.

    `values` is a query for one text column named `value`, and `clocks` are the endings that may follow a date.
    """

    def spellings(*days: str) -> list[str]:
        return [day + clock for day in (*days, *NAMED_MONTH, *YEAR_FIRST) for clock in clocks]

    if declared:
        if not re.search("%[HIMSfz]", declared):
            return [read_with(db, values, spellings(declared))]
        # A zone is never dropped, and never made up.
        fits = ("%z" in declared) == ("%z" in clocks[0])
        return [read_with(db, values, [declared, *spellings()] if fits else spellings())]

    month_first = read_with(db, values, spellings(*MONTH_FIRST, DOTTED))
    if month_first.stuck_at is None and not any(one.startswith(MONTH_FIRST) for one in month_first.spellings):
        return [month_first]
    both = [month_first, read_with(db, values, spellings(*DAY_FIRST, DOTTED))]
    whole = [reading for reading in both if reading.stuck_at is None]
    if not whole:
        # The order that reads most values is stuck at the odd one out, which is the one to show.
        count = "SELECT count({}) FROM ({})"
        return [max(both, key=lambda one: db.execute(count.format(one.sql("value"), values)).fetchall()[0][0])]
    if len(whole) == 2:
        differ = " <> ".join(reading.sql("value") for reading in whole)
        if not db.execute(f"FROM ({values}) WHERE {differ} LIMIT 1").fetchall():
            return whole[:1]
    return whole
