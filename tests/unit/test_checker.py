import gzip
import io
import json
import sqlite3
import zipfile
from contextlib import closing
from hashlib import md5
from uuid import uuid4

import duckdb
import pytest

from airflow_lab.drills.checker import comparison
from airflow_lab.stores.contents import Scratch
from checking import Drill, clock


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    with closing(Scratch(tmp_path_factory.mktemp("scratch"))) as scratch:
        yield scratch


@pytest.fixture
def drill(scratch):
    return Drill(scratch)


def one_changed(name):
    return [f"{name} has 1 extra and 1 missing row(s)"]


def as_parquet(query):
    return lambda path: duckdb.sql(query).write_parquet(str(path))


def as_duckdb(rows):
    def write(path):
        with duckdb.connect(str(path)) as db:
            db.execute(f"CREATE TABLE t AS FROM (VALUES {str(rows)[1:-1]})")

    return write


def as_sqlite(rows):
    def write(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("CREATE TABLE t (a, b)")
            db.executemany("INSERT INTO t VALUES (?, ?)", rows)

    return write


def as_zip(rows):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", FORMATS["a.csv"](rows))
    return content.getvalue()


FORMATS = {
    "a.csv": lambda rows: "value,at\n" + "".join(f"{value},{at}\n" for value, at in rows),
    "a.csv.gz": lambda rows: gzip.compress("".join(f"{value};{at}\n" for value, at in rows).encode()),
    "a.jsonl": lambda rows: "".join(json.dumps({"value": value, "at": at}) + "\n" for value, at in rows),
    "a.json": lambda rows: json.dumps({"rows": [{"value": value, "meta": {"at": at}} for value, at in rows]}, indent=1),
    "a.txt": lambda rows: "".join(f"loaded {value} at {at}\n" for value, at in rows),
    "a.parquet": lambda rows: as_parquet(f"FROM (VALUES {str(rows)[1:-1]})"),
    "a.duckdb": as_duckdb,
    "a.db": as_sqlite,
    "a.zip": as_zip,
}


@pytest.mark.parametrize("name", FORMATS)
def test_files_are_compared_by_content_without_their_load_times(drill, name):
    def state(at, *values):
        return {name: FORMATS[name]([(value, at) for value in values])}

    drill.learn(state("t1", 1, 2), state("t2", 1, 2))
    assert drill.judge(state("t3", 2, 1)) == []
    assert drill.judge(state("t3", 1, 2, 2)) == [f"data/{name} has 1 extra row(s)"]
    assert drill.judge(state("t3", 1, 9)) == one_changed(f"data/{name}")


def test_an_exact_decimal_is_never_rounded(drill):
    def state(balance):
        return {
            "a.parquet": as_parquet(f"SELECT {balance}::DECIMAL(20, 8) AS b"),
            "a.csv": balance,
            "t": [{"b": balance}],
        }

    drill.learn(state("5000000000.00100000"), state("5000000000.00100000"))
    assert len(drill.judge(state("5000000000.00200000"))) == 3


def test_sums_that_differ_only_in_floating_point_noise_are_equal(drill):
    def state(small, three, large):
        return {
            "sums.csv": f"{small},{three},{large}\n",
            "sum.parquet": as_parquet(f"SELECT '{small}'::DOUBLE AS total, {large}::DOUBLE AS large"),
        }

    drill.learn(clean := state(0.6, 3.0, "12345678901234.56"), clean)
    assert drill.judge(state(0.6000000000000001, 2.9999999999999996, "12345678901234.56")) == []
    assert drill.judge(state(0.6, 3.0, "12345678901234.57")) == [
        *one_changed("data/sum.parquet"),
        *one_changed("data/sums.csv"),
    ]


def test_a_duration_does_not_hide_the_revenue_in_its_column(drill):
    def state(duration, revenue):
        return {"metrics": [{"name": "duration", "value": duration}, {"name": "revenue", "value": revenue}]}

    drill.learn(state(1, 500), state(900, 500))
    assert drill.judge(state(2.5, 500)) == []
    assert drill.judge(state(2.5, 1000)) == one_changed("metrics")
    assert drill.judge(state(None, 500)) == one_changed("metrics")


def test_a_number_on_which_clean_runs_agree_by_chance_may_still_vary(drill):
    def state(column, values):
        return {"steps": [{"step": step, column: value} for step, value in enumerate(values)]}

    drill.learn(state("elapsed_ms", [3, 7]), state("elapsed_ms", [3, 9]))
    assert drill.judge(state("elapsed_ms", [4, 8])) == []
    drill.learn(state("elapsed_ms", [3, 7]), state("elapsed_ms", [7, 3]))
    assert drill.judge(state("elapsed_ms", [4, 8])) == []
    drill.learn(state("score", [15, *range(20)]), state("score", [15, *range(1, 21)]))
    assert drill.judge(state("score", range(21))) == []


def test_the_wrong_row_of_a_history_table_is_current(drill):
    def state(run, closed, current):
        old = {"tier": closed, "valid_from": clock(run), "valid_to": clock(run, 9)}
        return {"tiers": [old, {"tier": current, "valid_from": clock(run, 9), "valid_to": None}]}

    drill.learn(state(1, "gold", "iron"), state(2, "gold", "iron"))
    assert drill.judge(state(3, "gold", "iron")) == []
    assert drill.judge(state(3, "iron", "gold")) == ["tiers has 2 extra and 2 missing row(s)"]


def test_only_an_update_stamp_may_turn_into_a_time_of_the_trial(drill):
    def state(**cells):
        return {"users": [{"id": 1, "updatedAt": None, "deleted_at": None} | cells]}

    drill.learn(state(), state())
    assert drill.judge(state(updatedAt=clock(3))) == []
    assert drill.judge(state(updatedAt=f"{clock(3 + 6 * 2):%F %T}")) == [], "the time in a zone two hours ahead"
    assert drill.judge(state(updatedAt=f"{clock(3 + 6 * 2):%FT%T}+02:00")) == []
    assert drill.judge(state(updatedAt=clock(0))) == one_changed("users")
    assert drill.judge(state(updatedAt=clock(3), id=2)) == one_changed("users")
    [difference] = drill.differences(state(deleted_at=clock(3)))
    assert difference.advice.endswith('ignore = ["users.deleted_at"]')
    assert drill.differences(state(deleted_at=clock(3))) == [difference], "an earlier trial excuses nothing"
    drill.learn(state(), state(), ignore=["public.users.deleted_at"])
    assert drill.judge(state(deleted_at=clock(3))) == []


def test_old_times_and_ids_count_in_a_column_of_new_ones(drill):
    old = {"day": 1, "at": clock(-900), "id": uuid4()}

    def state(run, **damage):
        return {"t": [old | damage, {"day": 2, "at": clock(run), "id": uuid4()}]}

    drill.learn(state(1), state(2), start={"t": [old]})
    assert drill.judge(state(3)) == []
    assert drill.judge(state(3, at=clock(3))) == one_changed("t")
    assert drill.judge(state(3, id=uuid4())) == one_changed("t")
    assert drill.judge(state(-50)) == one_changed("t")


def test_a_file_with_a_random_name_must_be_in_its_partition(drill):
    def state(*days):
        return {f"day={day}/part-{uuid4()}.csv": f"{rows}\n" for day, rows in days}

    drill.learn(state((14, 1), (15, 2)), state((14, 1), (15, 2)))
    assert drill.judge(state((14, 1), (15, 2))) == []
    assert len(drill.judge(state((14, 2), (15, 1)))) == 2
    assert drill.judge(state((14, 1), (16, 2)))[0] == "data/day=15/part-*.csv is missing"


def test_files_with_changing_names_are_pooled_so_that_a_second_copy_shows(drill):
    drill.learn({"out/x1/part.csv": "1\n"}, {"out/x2/part.csv": "1\n"})
    assert drill.judge({"out/x3/part.csv": "1\n"}) == []
    twice = {"out/x3/part.csv": "1\n", "out/x4/part.csv": "1\n"}
    assert drill.judge(twice) == ["data/out/*/part.csv has 1 extra row(s)"]


def test_empty_files_with_changing_names_are_counted(drill):
    drill.learn({"done-x1": ""}, {"done-x2": ""})
    assert drill.judge({"done-x3": ""}) == []
    assert drill.judge({"done-x3": "", "done-x4": ""}) == ["data/done-* has 1 extra row(s)"]


@pytest.mark.parametrize(
    "nest",
    [
        lambda first, second: [{"order": 1, "items": first}, {"order": 2, "items": second}],
        lambda first, second: [{"items": first}, {"items": second}],
        lambda first, second: {"2024-01-01": first, "2024-01-02": second},
        lambda first, second: [first, second],
    ],
)
def test_an_item_of_a_json_list_stays_with_its_parent(drill, nest):
    drill.learn(clean := {"a.json": json.dumps(nest(["tea", "jam"], ["egg"]))}, clean)
    assert drill.judge({"a.json": json.dumps(nest(["tea", "jam"], ["egg"]), indent=2)}) == []
    assert drill.judge({"a.json": json.dumps(nest(["tea", "egg"], ["jam"]))})


@pytest.mark.parametrize(
    "text",
    [
        "generated {at:%T}\ntotal {total}\n",
        "{at:%a %b %d %T %Y}: total {total} in {took:6.1f} s, batch {id}\n",
        "{took}\n{total}\n",
        "total {total}, drift {drift}\n",
        "{at:%F %T},{millis} INFO total={total} hash={hash} epoch={epoch}\n",
        '{{"at": "{at}", "id": "{id}", "total": {total}}}',
    ],
)
def test_a_time_in_a_text_does_not_hide_its_total(drill, text):
    def state(run, total):
        at = clock(run)
        values = {"id": uuid4(), "took": 3.1**run, "millis": 111 * run, "hash": md5(str(at).encode()).hexdigest()}
        filled = text.format(at=at, drift=run - 2.5, total=total, epoch=at.timestamp(), **values)
        return {"report.txt": filled, "variables": [{"key": "report", "value": filled}]}

    drill.learn(state(1, 500), state(2, 500))
    assert drill.judge(state(3, 500)) == []
    assert [one.name for one in drill.differences(state(3, 5000))] == ["data/report.txt", "variables"]


def test_keys_handed_out_in_no_fixed_order_are_left_out(drill):
    def state(*shops):
        return {"shops": [{"shop_key": key, "name": name} for key, name in enumerate(shops)]}

    drill.learn(state("a", "b", "c"), state("b", "a", "c"))
    assert drill.judge(state("c", "b", "a")) == []
    assert drill.judge(state("c", "b", "b")) == one_changed("shops")


def test_rows_are_still_counted_when_every_value_varies(drill):
    drill.learn({"ids": "a\n"}, {"ids": "b\n"})
    assert drill.judge({"ids": "c\n"}) == []
    assert drill.judge({"ids": "c\nd\n"}) == ["data/ids has 1 extra row(s)"]


def test_missing_unexpected_and_binary_files_show(drill):
    drill.learn(clean := {"_SUCCESS": "", "model.bin": b"\xff\x00"}, clean)
    assert drill.judge({"new": "", "model.bin": b"\xff\x01\x00"}) == [
        "data/_SUCCESS is missing",
        "data/model.bin has 1 extra and 1 missing row(s)",
        "data/new is unexpected",
    ]


@pytest.mark.parametrize("name", ["a.json", "a.csv.gz", "a.parquet", "a.db", "a.duckdb", "a.zip"])
def test_a_file_that_is_cut_short_differs(drill, tmp_path, name):
    content = FORMATS[name]([(1, "a"), (2, "b")])
    if callable(content):
        content(tmp_path / name)
        content = (tmp_path / name).read_bytes()
    drill.learn({name: content}, {name: content})
    assert len(drill.judge({name: content[:20]})) == 1


def test_skipped_and_declared_files_are_left_out(drill):
    rules = drill.learn({"logs/a.log": "x", "b": ""}, {"logs/b.log": "y", "b": ""}, ignore=["data/logs"])
    assert drill.judge({"raw/.a.tmp": "", "logs/today.log": "x", "b": ""}) == []
    assert rules.left_out == ("data/logs/a.log (declared)",)
    assert comparison.compared(rules, drill.expected.snapshot) == ["data/b"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("1\n", "1\n2\n"), (b"\x00\x01", b"\x00\x02"), ("all is well\n", "it broke\n")],
    ids=["row count", "binary", "wording"],
)
def test_what_varies_beyond_times_ids_and_numbers_is_not_judged(drill, first, second):
    assert drill.learn({"a": first}, {"a": second}).unsteady == {"data/a"}
    assert drill.differences({"a": first}) == drill.differences({"a": second}) == []


def test_rows_that_cannot_pass_can_still_fail(drill):
    rules = drill.learn({"t": [{"n": 1, "note": "all is well"}]}, {"t": [{"n": 1, "note": "it broke"}]})
    assert rules.unsteady == {"t"}
    assert drill.differences({"t": [{"n": 1, "note": "no idea at all"}]}) == []
    assert [one.extra for one in drill.differences({"t": [{"n": 1, "note": "fine"}] * 2})] == [1]


def test_a_random_choice_of_words_is_left_out(drill):
    def state(*colours):
        return {"t": [{"n": number, "colour": colour} for number, colour in enumerate(colours)]}

    rules = drill.learn(state("red", "red", "blue"), state("red", "blue", "blue"))
    assert rules.left_out == ("t: colour (they differ between clean runs)",)
    assert drill.judge(state("blue", "red", "red")) == []
    assert drill.judge(state("blue", "red", None)) == one_changed("t")


def test_a_timing_that_differs_only_in_the_trial_is_in_doubt(drill):
    def state(seconds, rows=5):
        return {"audit": [{"rows": rows, "duration": seconds}]}

    drill.learn(state(0), state(0))
    trials = state(1), state(1, rows=10), state(3600)
    assert [one.in_doubt for trial in trials for one in drill.differences(trial)] == [True, False, False]


@pytest.mark.parametrize("second", ["k3j2h1g0", "k3_2h1g_"])
def test_underscores_in_a_name_from_tempfile_are_random_too(drill, second):
    drill.learn({"export_a1b2c3d4.csv": "1"}, {f"export_{second}.csv": "1"})
    assert drill.judge({"export__9z_8y7x.csv": "1"}) == []


def test_a_date_in_a_name_counts_beside_a_random_part(drill):
    drill.learn({"2024-01-15_1234abcd.csv": "1"}, {"2024-01-15_abcd1234.csv": "1"})
    assert drill.judge({"2024-01-15_13410599.csv": "1"}) == []
    assert len(drill.judge({"2024-01-16_13410599.csv": "1"})) == 2


def test_json_lines_may_come_in_any_order(drill):
    lines = ['{"order": 1, "items": [1, 2]}\n', '{"order": 2, "items": [3]}\n']
    drill.learn(clean := {"a.jsonl": "".join(lines)}, clean)
    assert drill.judge({"a.jsonl": "".join(reversed(lines))}) == []


def test_a_very_long_value_is_compared_by_its_hash(drill):
    def state(ending):
        return {"a.txt": "x" * 3_000_000 + ending}

    drill.learn(state("a"), state("a"))
    assert drill.judge(state("b")) == one_changed("data/a.txt")


def test_a_large_csv_file_gives_the_same_rows_as_a_small_one(drill):
    text = 'name,sum,note\n"a,b",0.6000000000000001,\nc,3.0,""\n'
    drill.learn({"a.csv": text}, {"a.csv": text})
    assert drill.judge({"a.csv": text + f"d,1,{'x' * 1000}\n" * 1100}) == ["data/a.csv has 1,100 extra row(s)"]


def test_what_a_run_wrote_excludes_new_load_times_and_bare_headers(drill):
    def state(run):
        return {"same": [{"n": 1, "at": clock(run)}], "header.csv": "a,b\n", "rows.csv": "a,b\n1,2\n", "empty": []}

    drill.learn(state(1), state(2), start={"same": [{"n": 1, "at": clock(-900)}]})
    written = {one.name: one.has_data for one in drill.written()}
    assert written == {"data/header.csv": False, "data/rows.csv": True, "empty": False}
