"""The checker: compares two end states as multisets of rows, leaving out what varies between clean runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from duckdb import DuckDBPyConnection

from airflow_lab.drills.report import Difference
from airflow_lab.drills.snapshots import Item, Snapshot

SAMPLE_ROWS = 5
# Too many digits to be the same in several runs by chance.
IS_STAMP = r"length(regexp_replace(value, '\D', '', 'g')) >= 6"
Groups = dict[str, list[Item]]
# How many rows, and the first few.
Sample = tuple[int, list[list[str | None]]]


def family(name: str, folders: set[str]) -> str:
    """What names that change from run to run have in common: their last steady folder and their ending."""
    if not name.startswith("data/"):
        return f"{name.rpartition('.')[0] or 'public'}.*"
    path = PurePosixPath(name)
    folder = next(str(parent) for parent in path.parents if str(parent) in folders | {"data"})
    return f"{folder}/*{path.suffix if path.suffix[1:].isalpha() else ''}"


@dataclass
class Checker:
    db: DuckDBPyConnection
    ignored: list[str]
    """Patterns for tables, for table.column and for data/paths."""
    varying: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    unsteady: set[str] = field(default_factory=set)
    """Those whose number of rows differs between clean runs, and so cannot be judged."""
    families: set[str] = field(default_factory=set)
    steady_names: set[str] = field(default_factory=set)
    stamped: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Varying columns whose varying values are times or ids. Any other value in them is still compared."""
    clean_runs: list[Snapshot] = field(default_factory=list)

    def ignores(self, name: str) -> bool:
        patterns = [pattern.removeprefix("public.").rstrip("/") for pattern in self.ignored]
        return any(fnmatchcase(name, pattern) or name.startswith(f"{pattern}/") for pattern in patterns)

    def learn(self, first: Snapshot, second: Snapshot) -> None:
        """Whatever differs between two clean runs is not the fault of a crash."""
        self.clean_runs += [first, second]
        self.steady_names = {name for name in first if name in second and not self.ignores(name)}
        renamed = [name for name in first.keys() ^ second.keys() if not self.ignores(name)]
        self.families |= {family(name, self._folders()) for name in renamed}
        for name, one, other in self._changed(first, second):
            if not one or not other or self._count(one) != self._count(other):
                self.unsteady.add(name)
                continue
            columns = self._compared(name, one + other)
            varying = {column for column in columns if self._differs(one, other, [column])}
            self.varying[name] |= varying
            self.stamped[name] |= {column for column in varying if self._new_values_all(one, other, column, IS_STAMP)}
            if self._differs(one, other, self._compared(name, one + other)):
                # Each column is steady, but not which values share a row.
                self.varying[name] |= set(columns)
                self.stamped[name].clear()

    def excuse_clock_times(self, expected: Snapshot, actual: Snapshot, since: datetime) -> None:
        """A column such as updated_at, which only a second try fills, never varies between clean runs."""
        just_now = f"try_cast(value AS TIMESTAMPTZ) BETWEEN '{since.isoformat()}' AND now()"
        for name, wanted, got in self._changed(expected, actual):
            if wanted and got:
                columns = self._compared(name, wanted + got)
                self.varying[name] |= {one for one in columns if self._new_values_all(got, wanted, one, just_now)}

    def differences(self, expected: Snapshot, actual: Snapshot) -> list[Difference]:
        found = []
        for name, wanted, got in self._changed(expected, actual):
            if name in self.unsteady:
                continue
            columns = self._compared(name, wanted + got)
            extra, missing = self._surplus(got, wanted, columns), self._surplus(wanted, got, columns)
            if extra[0] or missing[0] or not wanted or not got:
                state = "missing" if not got else "unexpected" if not wanted else "different"
                found.append(Difference(name, state, columns, *extra, *missing))
            elif self.stamped[name]:
                # A report's one line with the time must not hide its line with the total.
                columns += sorted(self.stamped[name])
                runs = [self._select(self.groups(run)[name], columns) for run in self.clean_runs]
                common = " INTERSECT ALL ".join(f"FROM ({run})" for run in runs)
                if (missing := self._beyond(common, self._select(got, columns)))[0]:
                    found.append(Difference(name, "different", columns, 0, [], *missing))
        return found

    def left_out(self, snapshot: Snapshot) -> list[str]:
        notes = [f"{name} (declared)" for name in snapshot if self.ignores(name)]
        notes += [f"the names of {name} (they differ between clean runs)" for name in sorted(self.families)]
        for name, items in self.groups(snapshot).items():
            reasons = {
                "sequence values": {column for item in items for column in item.numbered},
                "they differ between clean runs": self.varying[name],
            }
            notes += [f"{name}: {', '.join(sorted(columns))} ({why})" for why, columns in reasons.items() if columns]
        return notes + [f"{pattern} (declared)" for pattern in self.ignored if pattern.rpartition(".")[0] in snapshot]

    def groups(self, snapshot: Snapshot) -> Groups:
        grouped: Groups = defaultdict(list)
        folders = self._folders() if self.families else set()
        for name, item in sorted(snapshot.items()):
            if not self.ignores(name):
                pooled = self.families and name not in self.steady_names and family(name, folders) in self.families
                grouped[family(name, folders) if pooled else name].append(item)
        return grouped

    def _folders(self) -> set[str]:
        return {str(parent) for name in self.steady_names for parent in PurePosixPath(name).parents}

    def _changed(self, first: Snapshot, second: Snapshot) -> Iterator[tuple[str, list[Item], list[Item]]]:
        one, other = self.groups(first), self.groups(second)
        for name in sorted(one.keys() | other.keys()):
            if sorted(item.digest for item in one[name]) != sorted(item.digest for item in other[name]):
                yield name, one[name], other[name]

    def _compared(self, name: str, items: list[Item]) -> list[str]:
        left_out = self.varying[name].union(*(item.numbered for item in items))
        columns = dict.fromkeys(column for item in items for column in item.rows.columns)
        return [column for column in columns if column not in left_out and not self.ignores(f"{name}.{column}")]

    def _select(self, items: list[Item], columns: list[str]) -> str:
        """Always with a constant, so that rows are still counted when every column is left out."""
        parts = []
        for item in items:
            own = {column: f"c{number}" for number, column in enumerate(item.rows.columns)}
            parts.append(
                f"SELECT {', '.join(['0', *(own.get(one, 'NULL::VARCHAR') for one in columns)])} FROM {item.rows.table}"
            )
        return " UNION ALL ".join(parts) or f"SELECT 0{', NULL::VARCHAR' * len(columns)} WHERE false"

    def _count(self, items: list[Item]) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM ({self._select(items, [])})").fetchall()[0][0])

    def _differs(self, one: list[Item], other: list[Item], columns: list[str]) -> bool:
        sums = [
            self.db.execute(f"SELECT sum(hash(t)) FROM ({self._select(items, columns)}) t").fetchall()
            for items in (one, other)
        ]
        return sums[0] != sums[1]

    def _new_values_all(self, one: list[Item], other: list[Item], column: str, condition: str) -> bool:
        """Whether `one` has values in a column that `other` lacks, and all of them meet a condition."""
        new = f"FROM ({self._select(one, [column])}) EXCEPT FROM ({self._select(other, [column])})"
        query = f"SELECT bool_and(coalesce({condition}, false)) FROM ({new}) AS t (_, value)"
        return bool(self.db.execute(query).fetchall()[0][0])

    def _surplus(self, one: list[Item], other: list[Item], columns: list[str]) -> Sample:
        return self._beyond(self._select(one, columns), self._select(other, columns))

    def _beyond(self, one: str, other: str) -> Sample:
        surplus = f"FROM ({one}) EXCEPT ALL FROM ({other})"
        rows = self.db.execute(
            f"SELECT count(*) OVER (), * FROM ({surplus}) ORDER BY ALL LIMIT {SAMPLE_ROWS}"
        ).fetchall()
        return (rows[0][0] if rows else 0), [[value and value[:200] for value in row[2:]] for row in rows]
