import csv
import io
import json
from contextlib import closing
from random import Random
from uuid import UUID

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from airflow_lab.stores.contents import Scratch
from checking import Drill, clock

STEADY = st.one_of(
    st.integers(0, 10**6).map(str),
    st.decimals(1, 10**10, places=8).map(lambda number: f"{number}0"),
    st.sampled_from(["tea", "green tea", "Zoë's", "a,b"]),
    st.dates().map(str),
    st.uuids().map(str),
    st.just("2020-02-02 10:00:00+00:00"),
)
# Each gives a cell's text, from the run, the row and a source of randomness.
VARYING = {
    "time": lambda run, row, random: clock(run, random.uniform(0, 30)).isoformat(),
    "epoch": lambda run, row, random: str(int(clock(run).timestamp() * 1000) + row),
    "uuid": lambda run, row, random: str(UUID(int=random.getrandbits(128))),
    "serial": lambda run, row, random: str(1000 * run + row),
}
CELLS = st.one_of(STEADY, st.sampled_from(list(VARYING.values())))
TABLES = st.integers(1, 3).flatmap(
    lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=1, max_size=4)
)


def as_records(rows):
    return [{f"column_{number}": cell for number, cell in enumerate(row)} for row in rows]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


FORMS = {
    "table": as_records,
    "a.csv": as_csv,
    "a.json": lambda rows: json.dumps({"rows": as_records(rows)}),
    "a.txt": lambda rows: "".join(" | ".join(row) + "\n" for row in rows),
    "documents": lambda rows: [{"body": json.dumps(record)} for record in as_records(rows)],
}


def test_damage_to_any_steady_cell_is_noticed_and_an_undamaged_copy_never_is(tmp_path):
    @seed(11)
    @settings(max_examples=30, deadline=None, database=None)
    @given(TABLES, st.sampled_from(list(FORMS)), st.data())
    def check(table, name, data):
        table = [[f"row {number}", *row] for number, row in enumerate(table)]

        def state(run, cells):
            random = Random(run)
            rows = [[one(run, n, random) if callable(one) else one for one in row] for n, row in enumerate(cells)]
            random.shuffle(rows)
            return {name: FORMS[name](rows)}

        drill.learn(state(1, table), state(2, table))
        assert drill.judge(state(3, table)) == []

        steady = [(n, place) for n, row in enumerate(table) for place, one in enumerate(row) if not callable(one)]
        row, place = data.draw(st.sampled_from(steady))
        table[row][place] = data.draw(CELLS.filter(lambda other: other != table[row][place]))
        assert drill.judge(state(3, table))

    with closing(Scratch(tmp_path)) as scratch:
        drill = Drill(scratch)
        check()
