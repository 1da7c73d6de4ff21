"""Values that differ between sound runs in ways that two clean runs need not show."""

import json
from contextlib import closing
from urllib.parse import urlencode
from uuid import uuid4

import duckdb
import pytest

from airflow_lab.stores.contents import Scratch
from checking import Drill, clock

TOKENS = ["Zk3Jx9aQw1LmP0vTy7BcDe", "q8RsT2uVw4XyZ6aBc1DeFg", "hG-5kLm_N7oPq9RsT-uVw2", "-b_Xc4Dn8EfG-h2IjK6lM_"]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    with closing(Scratch(tmp_path_factory.mktemp("scratch"))) as scratch:
        yield scratch


@pytest.fixture
def drill(scratch):
    return Drill(scratch)


def call(body):
    return {"calls to a.test": [{"method": "POST", "url": "https://a.test/orders", "body": body}]}


@pytest.mark.parametrize("clean", [TOKENS[:2], TOKENS[1:3]], ids=["plain in clean runs", "punctuated in one"])
@pytest.mark.parametrize(
    "state",
    [
        lambda n, token: {"t": [{"n": n, "token": token}]},
        lambda n, token: {"t": [{"key": f"order-{n}-{token}"}]},
        lambda n, token: call(json.dumps({"n": n, "nonce": token})),
        lambda n, token: {f"export_{n}_{token}.csv": "1"},
        lambda n, token: {f"{token}_{n}.csv": "1"},
    ],
    ids=["column", "key", "body", "end of a name", "start of a name"],
)
def test_a_random_token_is_left_out_with_its_hyphens_and_underscores(drill, state, clean):
    drill.learn(*(state(15, token) for token in clean))
    assert drill.judge(state(15, TOKENS[3])) == []
    assert drill.judge(state(16, TOKENS[3]))


@pytest.mark.parametrize("text", ["exports/dailySalesReport/{n}/{id}", "job dailySales_{n}_{id}"])
def test_words_in_mixed_case_are_no_random_token(drill, text):
    def state(n):
        return {"t": [{"key": text.format(n=n, id=uuid4().hex)}]}

    drill.learn(state(15), state(15))
    assert drill.judge(state(15)) == []
    assert drill.judge(state(16))


def test_a_word_does_not_pass_for_an_id(drill):
    drill.learn({"t": [{"id": uuid4()}]}, {"t": [{"id": uuid4()}]})
    assert drill.judge({"t": [{"id": "Unassigned"}]})


def test_a_time_in_a_form_is_left_out_whole(drill):
    def state(at, total=500):
        return call(urlencode({"at": at.isoformat(), "total": total}))

    drill.learn(state(clock(1, 5)), state(clock(1, 20)))
    assert drill.judge(state(clock(3))) == []
    assert drill.judge(state(clock(3), total=1000))


def test_float_noise_may_tip_the_last_digit_that_is_kept(drill):
    def state(total):
        query = f"SELECT '{total}'::DOUBLE AS total"
        return {"a.csv": f"{total}\n", "a.parquet": lambda path: duckdb.sql(query).write_parquet(str(path))}

    below, above = 1234.5678901249998, 1234.5678901250003
    drill.learn(state(below), state(below))
    assert drill.judge(state(above)) == []
    assert drill.learn(state(below), state(above)).left_out == ()
    assert len(drill.judge(state(1234.5678902250003))) == 2


def test_the_last_digit_of_an_exact_number_counts(drill):
    drill.learn(clean := {"a.csv": "1234.56789012\n"}, clean)
    assert drill.judge({"a.csv": "1234.56789013\n"})


def test_float_noise_in_a_call_is_no_difference(drill):
    drill.learn(clean := call('{"total": 0.6}'), clean)
    assert drill.judge(call('{"total": 0.6000000000000001}')) == []


@pytest.mark.parametrize(
    "state",
    [
        lambda run, took, n: call(json.dumps({"at": str(clock(run)), "rows": n, "duration": took})),
        lambda run, took, n: {"report.txt": f"Loaded {n} rows in {took}s\n"},
        lambda run, took, n: {"t": [{"name": "elapsed", "value": took}, {"name": "rows", "value": n}]},
        lambda run, took, n: {"Variable last_duration": [{"value": took if n == 5 else 99}]},
    ],
    ids=["body", "text", "named row", "variable"],
)
def test_a_timing_that_no_column_names_is_in_doubt_too(drill, state):
    drill.learn(state(1, 0, 5), state(2, 0, 5))
    trials = state(3, 1, 5), state(3, 1, 10), state(3, 3600, 5)
    assert [one.in_doubt for trial in trials for one in drill.differences(trial)] == [True, False, False]


def test_a_number_in_compact_json_may_change_its_sign(drill):
    drill.learn(call('{"drift":0.5,"n":5}'), call('{"drift":0.25,"n":5}'))
    assert drill.judge(call('{"drift":-0.5,"n":5}')) == []
    assert drill.judge(call('{"drift":0.5,"n":-5}'))


def test_an_id_after_a_dot_may_begin_with_a_digit(drill):
    drill.learn({"part-0.ab12cd34.csv": "1"}, {"part-0.fe56dc78.csv": "1"})
    assert drill.judge({"part-0.12ab34cd.csv": "1"}) == []
