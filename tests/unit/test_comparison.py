import gzip
import json
import sqlite3
from xml.etree import ElementTree

import duckdb
import pytest
from airflow_lab.drills.comparison import Checker
from airflow_lab.drills.snapshots import Recorder

from airflow_lab.drills import cuts
from airflow_lab.drills.report import DagReport, Report, Trial


@pytest.fixture
def judge(tmp_path_factory):
    """Takes two clean end states and a third, each a dict of files, and says how the third differs."""
    recorder = Recorder(tmp_path_factory.mktemp("scratch"))

    def record(files):
        data = tmp_path_factory.mktemp("data")
        for name, content in files.items():
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            if callable(content):
                content(data / name)
            else:
                (data / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return dict(recorder.files(data))

    def compare(first, second, third, ignored=()):
        compare.checker = Checker(recorder.db, list(ignored))
        compare.checker.learn(clean := record(first), record(second))
        return [difference.summary for difference in compare.checker.differences(clean, record(third))]

    return compare


def as_parquet(rows):
    return lambda path: duckdb.connect().sql(f"FROM (VALUES {str(rows)[1:-1]})").write_parquet(str(path))


def as_duckdb(rows):
    def write(path):
        with duckdb.connect(str(path)) as db:
            db.execute(f"CREATE TABLE t AS FROM (VALUES {str(rows)[1:-1]})")

    return write


def as_sqlite(rows):
    def write(path):
        with sqlite3.connect(path) as db:
            db.execute("CREATE TABLE t (a, b)")
            db.executemany("INSERT INTO t VALUES (?, ?)", rows)

    return write


FORMATS = {
    "a.csv": lambda rows: "value,at\n" + "".join(f"{value},{at}\n" for value, at in rows),
    "a.csv.gz": lambda rows: gzip.compress("".join(f"{value};{at}\n" for value, at in rows).encode()),
    "a.jsonl": lambda rows: "".join(json.dumps({"value": value, "at": at}) + "\n" for value, at in rows),
    "a.json": lambda rows: json.dumps({"rows": [{"value": value, "meta": {"at": at}} for value, at in rows]}, indent=1),
    "a.txt": lambda rows: "".join(f"loaded {value} at {at}\n" for value, at in rows),
    "a.parquet": as_parquet,
    "a.duckdb": as_duckdb,
    "a.db": as_sqlite,
}


@pytest.mark.parametrize("name", FORMATS)
def test_files_are_compared_by_content_without_their_load_times(judge, name):
    def state(at, *values):
        return {name: FORMATS[name]([(value, at) for value in values])}

    clean = state("t1", 1, 2), state("t2", 1, 2)
    assert judge(*clean, state("t3", 2, 1)) == []
    assert judge(*clean, state("t3", 1, 2, 2)) == [f"data/{name} has 1 extra row(s)"]
    assert judge(*clean, state("t3", 1, 9)) == [f"data/{name} has 1 extra and 1 missing row(s)"]


def test_one_line_with_a_time_does_not_hide_the_line_with_the_total(judge):
    def report(second, total):
        return {"report.txt": f"generated 12:00:{second}\ntotal {total}\n"}

    assert judge(report(10, 5), report(11, 5), report(12, 5)) == []
    assert judge(report(10, 5), report(11, 5), report(12, 10)) == ["data/report.txt has 1 missing row(s)"]


def test_sums_that_differ_only_in_floating_point_noise_are_equal(judge):
    clean = {"sums.csv": "0.6,3.0,12345678901234.56\n"}
    assert judge(clean, clean, {"sums.csv": "0.6000000000000001,2.9999999999999996,12345678901234.56\n"}) == []
    assert judge(clean, clean, {"sums.csv": "0.6,3.0,12345678901234.57\n"})


def test_rows_are_still_counted_when_every_value_varies(judge):
    assert judge({"ids": "a\n"}, {"ids": "b\n"}, {"ids": "c\n"}) == []
    assert judge({"ids": "a\n"}, {"ids": "b\n"}, {"ids": "c\nd\n"}) == ["data/ids has 1 extra row(s)"]


def test_files_with_changing_names_are_pooled_so_that_a_second_copy_shows(judge):
    clean = {"out/x1/part.csv": "1\n"}, {"out/x2/part.csv": "1\n"}
    assert judge(*clean, {"out/x3/part.csv": "1\n"}) == []
    assert judge(*clean, {"out/x3/part.csv": "1\n", "out/x4/part.csv": "1\n"}) == ["data/*.csv has 1 extra row(s)"]


def test_missing_unexpected_and_binary_files_show(judge):
    clean = {"_SUCCESS": "", "model.bin": b"\xff\x00"}
    found = judge(clean, clean, {"new": "", "model.bin": b"\xff\x01"})
    assert found == [
        "data/_SUCCESS is missing",
        "data/model.bin has 1 extra and 1 missing row(s)",
        "data/new is unexpected",
    ]


def test_the_labs_own_and_declared_files_are_left_out(judge):
    after = {"alerts.jsonl": "{}", ".locks/x": "", "raw/.a.tmp": "", "logs/today.log": "x"}
    assert judge({}, {}, after, ignored=["data/logs"]) == []


def test_a_row_count_that_varies_between_clean_runs_is_marked_as_not_judged(judge):
    judge({"a": "1\n"}, {"a": "1\n2\n"}, {"a": "1\n"})
    assert judge.checker.unsteady == {"data/a"}


def test_many_writes_are_sampled_with_the_first_the_last_and_each_kind():
    assert cuts.sample(["INSERT a"] * 3) == [1, 2, 3]
    chosen = cuts.sample(["INSERT a"] * 500 + ["UPDATE marker"] + ["INSERT a"] * 499)
    assert len(chosen) == cuts.MOST_CUTS
    assert {1, 501, 1000} <= set(chosen)


@pytest.mark.parametrize(
    ("verdicts", "overall"),
    [
        (["PASS", "n/a"], "PASS"),
        (["PASS", "INCONCLUSIVE"], "INCONCLUSIVE"),
        (["INCONCLUSIVE", "FAIL", "PASS"], "FAIL"),
        (["n/a"], "INCONCLUSIVE"),
    ],
)
def test_the_worst_verdict_stands_and_nothing_tried_is_no_pass(tmp_path, verdicts, overall):
    trials = [Trial("rerun", "<x> \x00", verdict, note="why") for verdict in verdicts]
    report = Report(tmp_path, "now", [DagReport("d", trials=trials)])
    assert report.summary.startswith(f"{overall}:")
    assert bool(report) == (overall == "PASS")
    assert len(ElementTree.fromstring(report.as_junit()).findall(".//failure")) == verdicts.count("FAIL")
