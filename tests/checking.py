"""Drives the checker with made-up end states."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp

from airflow_lab.drills.checker import comparison, late, rules
from airflow_lab.stores import file_rows

SHIFT = timedelta(days=35)


def clock(run, seconds=5):
    """A time during a run. Runs 1 and 2 are clean, and run 3 is the trial."""
    return datetime(2025, 3, 1, 12, tzinfo=UTC) + timedelta(minutes=10 * run, seconds=seconds)


class Drill:
    """A state is a dict from names to records (a table), or to text, bytes or a function that writes a file."""

    def __init__(self, scratch):
        self.scratch = scratch

    def snapshot(self, contents):
        folder, tables = Path(mkdtemp(dir=self.scratch.folder)), {}
        for name, content in contents.items():
            if isinstance(content, list):
                tables[name] = self.scratch.of_records(
                    {column: None if value is None else str(value) for column, value in row.items()} for row in content
                )
                continue
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if callable(content):
                content(folder / name)
            else:
                (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tables | file_rows.read(self.scratch, folder, "data", lambda name: name.endswith(".tmp"))

    def state(self, run, contents):
        return rules.State(self.snapshot(contents), clock(run, 0), clock(run, 30))

    def learn(self, first, second, start=None, ignore=()):
        self.start, self.expected = self.snapshot(start or {}), self.state(1, first)
        self.rules = rules.learn(self.scratch, self.start, [self.expected, self.state(2, second)], ignore)
        return self.rules

    def differences(self, contents):
        return comparison.compare(self.scratch, self.rules, self.expected, self.state(3, contents))

    def judge(self, contents):
        assert not self.rules.unsteady
        return [difference.summary for difference in self.differences(contents)]

    def judge_late(self, contents):
        """The summaries of the differences, and the notes."""
        assert not self.rules.unsteady
        actual = self.state(3, contents)
        differences, notes = late.compare_late(self.scratch, self.rules, self.start, self.expected, actual, SHIFT)
        return [difference.summary for difference in differences], notes

    def written(self):
        return comparison.written(self.scratch, self.rules, self.start, self.expected)
