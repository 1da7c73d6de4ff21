"""What the checker can tell from the names of tables, files and columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import product

from airflow_lab.stores.contents import Item, Snapshot

# The pieces of a text that are left out whole or not at all. Python and DuckDB both read this pattern.
TOKEN = "|".join(
    [
        r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",  # A UUID
        r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?(?:\.\d+)?(?:Z|\+\d\d(?::?\d\d)?|-\d\d:\d\d)?",
        r"\d{4}-\d\d-\d\d[T_-]\d\d[:_-]\d\d[:_-]\d\d",  # A time in a file's name
        r"\d{4}-\d\d-\d\d(?:[T+]|%20)\d\d%3A\d\d(?:%3A\d\d)?(?:\.\d+)?",  # A time in a URL or a form
        r"%[0-9A-F]{2}",  # An escape there is no part of what follows it
        r"\d{4}-\d\d-\d\d",
        r"\d+:\d\d(?::\d\d)?(?:\.\d+)?",  # A time of day, or a duration
        r"tmp[a-z0-9_]{8}\b",  # From Python's tempfile
        r" -\d+(?:\.\d+)?(?:e-\d\d)?\b",  # Only after a space is a hyphen surely a minus sign
        r"\d+(?:\.\d+)?e-\d\d\b",
        r"\d+\.\d+e\+\d+",
        r"\d+\.[0-9a-f]{8,}\b",  # An id after a dot may begin with a digit or with a letter
        r"\d+\.\d+",
        r"[0-9A-Za-z]+",
    ]
)
PIECES = re.compile(f"({TOKEN})")
# Random letters change case in ways that words joined by punctuation do not.
MIXED_CASE = r"[a-z]\d*[A-Z]|[A-Z]\d*[A-Z]\d*[a-z]|\d[A-Z]\d*[a-z]"
# Words, numbers and hexadecimal ids, when joined as in `dailySales_15_3fa9`, are not one random token.
WORD = r"(?:[0-9a-f]+|[A-Z0-9]+|[A-Z]?[a-z]{2,}(?:[A-Z][a-z]{2,})*\d*)"
SHORTEST_TOKEN = 10
# How many separators before and after a random token in a name may belong to the name's steady part, the most first.
KEPT_SEPARATORS = sorted(product(range(8), range(3)), key=sum, reverse=True)
UPDATE_STAMP = re.compile(
    r"(^|_|last)(updated?|modified|refreshed|synced|last_?seen)(_?(at|on|time|timestamp|ts|date|datetime|dt))?(_utc)?$"
)
DURATION = re.compile(r"(^|_)(duration|elapsed|took|latency|run_?time|seconds|secs|millis|milliseconds|ms)(_|$)")
MILLISECONDS = re.compile(r"(^|_)(millis|milliseconds|ms)(_|$)")
TRY_NUMBER = re.compile(r"(^|_)(try|tries|attempts?|retry|retries)(_|$)")
KEY = re.compile(r"(^|_)(id|key|sk|index|row_?num(ber)?|rn)$")
Groups = dict[str, list[Item]]


def is_named(pattern: re.Pattern[str], column: str) -> bool:
    """`updatedAt`, `Updated At` and `meta.updated_at` all count as `updated_at`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", column)
    return bool(pattern.search(words.lower().strip("_")))


def is_ignored(name: str, ignore: Sequence[str]) -> bool:
    patterns = [re.sub(r"(^|:)public\.", r"\1", pattern).rstrip("/") for pattern in ignore]
    return any(name == pattern or fnmatchcase(name, pattern) or name.startswith(f"{pattern}/") for pattern in patterns)


def _smoothed(name: str) -> str:
    """Python's tempfile ends a name with eight random characters, and an underscore among them separates nothing."""
    return re.sub(r"[a-z0-9_]{8}(?=\.[a-z]|/|$)", lambda found: found[0].replace("_", "x"), name)


def _joined(before: int, after: int, found: re.Match[str]) -> str:
    parts = re.split("([_-])", found[0])
    first, last = 2 * before, len(parts) - 2 * after
    middle = "".join(parts[first:last])
    if first >= last or len(middle) < SHORTEST_TOKEN or not re.search(MIXED_CASE, middle):
        return found[0]
    if all(re.fullmatch(WORD, part) for part in parts[first:last:2]):
        return found[0]
    return "".join([*parts[:first], re.sub("[_-]", "x", middle), *parts[last:]])


def _readings(name: str) -> list[str]:
    """The name itself, and then with each choice of the `-` and `_` that may be part of a random token."""
    if not re.search(MIXED_CASE, name):
        return [name, _smoothed(name), *[name] * len(KEPT_SEPARATORS)]
    return [name, _smoothed(name), *(re.sub(r"[\w-]+", partial(_joined, *kept), name) for kept in KEPT_SEPARATORS)]


def _outline(pieces: list[str]) -> tuple[str, ...]:
    return tuple(pieces[::2])


def _starred(pieces: list[str], places: Collection[int]) -> str:
    return "".join("*" if place in places else piece for place, piece in enumerate(pieces))


@dataclass(frozen=True)
class Families:
    """Pools the names that change from run to run, such as `day=15/part-*.csv`. Their steady parts still count."""

    steady: frozenset[str]
    patterns: frozenset[str]
    stars: Mapping[tuple[str, ...], list[tuple[int, ...]]]
    """For the punctuation of a name, the places at which some pattern has its stars, the fewest first."""

    @classmethod
    def learn(cls, start: Collection[str], runs: Sequence[Collection[str]]) -> "Families":
        steady = frozenset(start).union(frozenset(runs[0]).intersection(*runs))
        changing = [[name for name in run if name not in steady] for run in runs]
        readings = [list(map(_readings, run)) for run in changing]
        choices = dict.fromkeys(
            tuple(tuple(name[number] for name in run) for run in readings) for number in range(2 + len(KEPT_SEPARATORS))
        )
        plain, *others = (cls._from(steady, choice) for choice in choices)
        fitting = [one for one in (plain, *others) if one._pools_alike(changing)]
        # Two random tokens can have a hyphen each by chance, so the fewest stars are the best guess.
        if any(re.search(MIXED_CASE, name) for run in changing for name in run):
            fitting.sort(key=lambda one: max((pattern.count("*") for pattern in one.patterns), default=0))
        return fitting[0] if fitting else plain

    def _pools_alike(self, runs: list[list[str]]) -> bool:
        return len({tuple(sorted(map(self.of, run))) for run in runs}) == 1

    @classmethod
    def _from(cls, steady: frozenset[str], runs: Sequence[Sequence[str]]) -> "Families":
        changing = [[PIECES.split(name) for name in run] for run in runs]
        seen = [{(_outline(pieces), *placed) for pieces in run for placed in enumerate(pieces)} for run in changing]
        shared = seen[0].intersection(*seen)
        outlines = {outline for outline, _, _ in shared}
        patterns, stars = set(), defaultdict(set)
        for pieces in (pieces for run in changing for pieces in run):
            outline = _outline(pieces)
            places = tuple(place for place, piece in enumerate(pieces) if (outline, place, piece) not in shared)
            if places and outline in outlines:
                patterns.add(_starred(pieces, places))
                stars[outline].add(places)
        ordered = {outline: sorted(places, key=lambda one: (len(one), one)) for outline, places in stars.items()}
        return cls(steady, frozenset(patterns), ordered)

    def of(self, name: str) -> str:
        if name in self.steady:
            return name
        for pieces in map(PIECES.split, dict.fromkeys(_readings(name))):
            for places in self.stars.get(_outline(pieces), []):
                if (pattern := _starred(pieces, places)) in self.patterns:
                    return pattern
        return name

    def groups(self, snapshot: Snapshot, ignore: Sequence[str]) -> Groups:
        grouped: Groups = {}
        for name, item in sorted(snapshot.items()):
            if not is_ignored(name, ignore):
                grouped.setdefault(self.of(name), []).append(item)
        return grouped
