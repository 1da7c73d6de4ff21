"""Builds the SQL that gives each row a fingerprint: a hash of all that must not differ in it.

A query covers a batch of names that have the same columns, on several sides. A side is one state of the stores.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from pathlib import Path

from airflow_lab.drills.checker import names
from airflow_lab.drills.checker.names import Groups
from airflow_lab.stores.contents import Item, literal

# A time that is cut to the minute can lie this many seconds before its run.
CLOCK_SLACK = 61
# The containers' clock may be this many seconds off the host's.
CLOCK_DRIFT = 5


class Varies(Enum):
    """How the cells of a column may differ between runs. A null never matches a value."""

    SERIAL = auto()
    """Any value, since a sequence gave it."""
    ANY = auto()
    CLOCK = auto()
    """A time during the run, in place of another."""
    TIME = auto()
    ID = auto()
    TOKENS = auto()
    """Only the times, ids, numbers and words that differed in that very row."""


@dataclass(frozen=True)
class CellRules:
    """What may differ in the rows of one batch. The tables that it names are in the scratch database."""

    varies: Mapping[str, Varies] = field(default_factory=dict)
    known: Mapping[str, str] = field(default_factory=dict)
    """For a column of times or ids, the table of those that no run made up, and so are compared as they are."""
    words: str | None = None
    """The table of the words that every clean run wrote."""
    free: str | None = None
    """The table that free_slots.sql made."""

    def columns(self, how: Varies) -> list[str]:
        return [column for column, varies in self.varies.items() if varies is how]


@dataclass(frozen=True)
class Side:
    number: int
    groups: Groups
    started: float
    ended: float


@cache
def template(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text()


def digests(items: Iterable[Item]) -> list[str]:
    return sorted(item.digest for item in items)


def labels(items: Sequence[Item], name: str, ignore: Sequence[str]) -> dict[str, str]:
    """The columns to compare, each with the name that a user knows it by."""
    found: dict[str, str] = {}
    for rows in (item.rows for item in items):
        for number, column in enumerate(rows.columns):
            found.setdefault(column, rows.header[number] if number < len(rows.header) else column)
    return {
        column: label
        for column, label in found.items()
        if not any(names.is_ignored(f"{name}.{one}", ignore) for one in {column, label})
    }


@dataclass(frozen=True)
class Batch:
    names: Sequence[str]
    columns: Mapping[str, str]
    """As `labels` gives them."""
    sides: Sequence[Side]
    rules: CellRules = field(default_factory=CellRules)

    def cell(self, column: str) -> str:
        return f"v{list(self.columns).index(column)}" if column in self.columns else "NULL::VARCHAR"

    @property
    def stamps(self) -> list[str]:
        """Update stamps are checked apart from the rest of their row, since a second try may set them."""
        split = self.rules.columns(Varies.TOKENS)
        stamps = [column for column, label in self.columns.items() if names.is_named(names.UPDATE_STAMP, label)]
        return [column for column in stamps if column not in split]

    def rows(self) -> str:
        """Gives side, started, ended, name (a hash of it, which is quicker to group by), v0, v1 and so on."""
        nulls = "".join(f", NULL::VARCHAR AS {self.cell(column)}" for column in self.columns)
        selects = [f"SELECT 0 AS side, 0e0 AS started, 0e0 AS ended, hash('') AS name{nulls} WHERE false"]
        for side in self.sides:
            parts = defaultdict(list)
            for name in self.names:
                for item in side.groups.get(name, []):
                    parts[item.rows.table, item.rows.columns].append((item.rows.part, name))
            for (table, columns), held in parts.items():
                cells = "".join(f", c{columns.index(one)}" if one in columns else ", NULL" for one in self.columns)
                if len(held) == 1:
                    owner, source = f"hash({literal(held[0][1])})", f"{table} WHERE part = {held[0][0]}"
                else:
                    owners = ", ".join(f"({part}, {literal(name)})" for part, name in held)
                    owner = "owner"
                    source = (
                        f"{table} JOIN (SELECT part, hash(name) AS owner FROM (VALUES {owners}) AS _ (part, name))"
                        " USING (part)"
                    )
                selects.append(f"SELECT {side.number}, {side.started}, {side.ended}, {owner}{cells} FROM {source}")
        return _union(selects)

    def named(self, query: str) -> str:
        """Puts the name in front of each row of a query."""
        listed = f"unnest([{', '.join(map(literal, self.names))}]) AS _ (label)"
        return f"SELECT label, q.* EXCLUDE (name) FROM ({query}) q JOIN {listed} ON hash(label) = name"

    def masked(self, column: str) -> str:
        """A cell's text, or a placeholder if any other such value would do."""
        cell, how = self.cell(column), self.rules.varies.get(column)
        if how is None or how is Varies.TOKENS:
            return cell
        fits = {
            Varies.SERIAL: f"{cell} IS NOT NULL",
            Varies.ANY: f"{cell} IS NOT NULL",
            Varies.CLOCK: f"is_during({cell}, started - {CLOCK_SLACK}, ended + {CLOCK_SLACK})",
            Varies.TIME: f"seconds_of({cell}) IS NOT NULL",
            Varies.ID: f"may_be_id({cell})",
        }[how]
        if column in self.rules.known:
            fits = f"hash({cell}) NOT IN (FROM {self.rules.known[column]}) AND {fits}"
        return f"CASE WHEN {fits} THEN '<varies>' ELSE {cell} END"

    def _steady_rows(self) -> str:
        """Adds a hash of the cells that are compared whole. Column order and columns of nulls do not change it."""
        apart = {*self.stamps, *self.rules.columns(Varies.TOKENS)}
        whole = [column for column in self.columns if column not in apart]
        hashes = [
            f"CASE WHEN {self.cell(one)} IS NULL THEN 0 ELSE hash(hash({literal(one)}, {self.masked(one)})) END"
            for one in whole
        ]
        return f"SELECT *, {_combined(hashes)} AS steady FROM ({self.rows()})"

    def tokens(self, words: str) -> str:
        """The opening of a query that can read what tokens.sql defines."""
        split = self.rules.columns(Varies.TOKENS)
        by_field = [
            f"SELECT side, name, row_id, {number} AS field, tokens_of({self.cell(column)}) AS tokens FROM texts"
            for number, column in enumerate(split)
        ]
        return "WITH " + template("tokens").format(
            rows=self._steady_rows(),
            tokens_by_field=_union(by_field),
            words=words,
            outlines=", ".join(f"outline_of({self.cell(column)})" for column in split),
        )

    def prints(self) -> str:
        """Each row with its fingerprint, `print`, which covers all but its update stamps."""
        if self.rules.free is None:
            return f"SELECT *, steady AS print FROM ({self._steady_rows()})"
        return f"""
            {self.tokens(f"FROM {self.rules.words}")}
            SELECT keyed.*, hash(hash(row_key, rest)) AS print FROM keyed LEFT JOIN (
                SELECT row_id, sum(hash(hash(slot, untyped_text(token)))) AS rest
                FROM tokens ANTI JOIN {self.rules.free} USING (slot) GROUP BY row_id
            ) USING (row_id)
        """

    def required_tokens(self) -> str:
        """Rows that look alike share their slots. Where only some of them varied, the others' tokens must be there."""
        return f"""
            {self.tokens(f"FROM {self.rules.words}")}
            SELECT keyed.*, print FROM keyed JOIN (
                SELECT row_id, hash(hash(slot, token)) AS print
                FROM tokens JOIN {self.rules.free} USING (slot, token) WHERE required > 0
                QUALIFY row_number() OVER (PARTITION BY side, slot, token ORDER BY row_id) <= required
            ) USING (row_id)
        """

    def stamped(self, column: str, *, but_not_during: int | None = None) -> str:
        """As `prints`, with one update stamp. One side may be without the rows that were stamped during its run."""
        query = f"SELECT * REPLACE (hash(hash(print, {self.masked(column)})) AS print) FROM ({self.prints()})"
        if but_not_during is None:
            return query
        during = f"shows_clock({self.cell(column)}, started - {CLOCK_DRIFT}, ended + {CLOCK_DRIFT})"
        return f"{query} WHERE side <> {but_not_during} OR NOT {during}"


def _union(selects: Sequence[str]) -> str:
    """Halves the list, since DuckDB refuses a chain of a thousand unions."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL ({_union(selects[half:])})"


def _combined(hashes: Sequence[str]) -> str:
    if len(hashes) <= 1:
        return f"({hashes[0] if hashes else 0})::UBIGINT"
    half = len(hashes) // 2
    return f"xor({_combined(hashes[:half])}, {_combined(hashes[half:])})"
