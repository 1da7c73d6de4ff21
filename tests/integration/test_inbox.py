import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import eventually

HEADER = "booking_id,booked_at,pickup_zone,fare\n"
NO_WAIT = {"wait_seconds": 0}


@pytest.fixture
def drop(lab):
    for folder in ("inbox", "archive", "rejected"):
        shutil.rmtree(lab.data / folder, ignore_errors=True)
    lab.sql("DROP TABLE IF EXISTS partner_bookings, zone_fees")

    def drop(name, text, age=60, folder="inbox/partner_bookings"):
        path = lab.data / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        os.utime(path, (time.time() - age,) * 2)
        return path

    return drop


def booking(name):
    return f"{HEADER}{name},2024-01-15 08:00:00,7,9.50\n"


def booked(lab):
    return [row["booking_id"] for row in lab.sql("SELECT booking_id FROM partner_bookings ORDER BY 1")]


def names(folder):
    return sorted(path.name for path in folder.glob("*"))


def idle(lab):
    return not lab.metadata.rows("SELECT 1 FROM dag_run WHERE state IN ('queued', 'running')")


def test_good_files_load_once_and_bad_ones_are_set_aside_with_line_and_reason(lab, drop):
    drop("it's $(a); [1].csv", booking("a"))
    drop("again.csv", "\ufeff" + booking("a").replace(",", ";").replace("\n", "\r\n"))
    drop("ambiguous.csv", booking("b") + "c,01/02/2024,7,1\n")
    drop("impossible.csv", booking("d") + "\ne,2024-02-30,7,1\n")
    drop("last.csv", booking("f"))
    assert lab.trigger("partner_bookings")
    assert booked(lab) == ["a", "f"]
    assert names(lab.data / "inbox/partner_bookings") == []
    assert names(lab.data / "archive/partner_bookings") == ["again.csv", "it's $(a); [1].csv", "last.csv"]
    rejected = lab.data / "rejected/partner_bookings"
    assert (rejected / "ambiguous.csv.reason.txt").read_text().startswith("line 3: booked_at is '01/02/2024'")
    assert (rejected / "impossible.csv.reason.txt").read_text().startswith("line 4: date/time field value out of range")


def test_a_crash_between_load_and_archive_loads_nothing_twice(lab, drop):
    drop("a.csv", booking("a"))
    with lab.fail("partner_bookings", "archive", times=3):
        assert not lab.trigger("partner_bookings")
    with lab.fail("partner_bookings", "load", how="kill", when="after") as fault:
        assert lab.trigger("partner_bookings")
    assert fault.fired
    assert booked(lab) == ["a"]


def test_it_triggers_itself_while_files_remain(lab, drop, blank):
    for number in range(52):
        drop(f"{number}.csv", booking(f"b{number}"))
    assert lab.trigger("partner_bookings")
    eventually(lambda: idle(lab))
    assert len(booked(lab)) == 52
    assert len(lab.metadata.rows("SELECT 1 FROM dag_run WHERE state = 'success'")) == 2


def test_waiting_holds_no_slot_and_a_file_being_written_is_taken_only_when_whole(lab, drop, blank):
    path = drop("slow.csv", booking("a"), age=0)
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(lab.trigger, "partner_bookings")
        eventually(lambda: lab.metadata.rows("SELECT 1 FROM task_instance WHERE state = 'deferred'"))
        with path.open("a") as file:
            file.write("b,2024-01-15 09:00:00,7,1\n")
        os.utime(path, (time.time() - 60,) * 2)
        assert outcome.result()
    assert booked(lab) == ["a", "b"]


def test_it_skips_when_nothing_arrives_in_time_and_says_where_it_looked(lab, make, drop):
    outcome = lab.trigger("partner_bookings", conf={"wait_seconds": 1})
    assert {task.state for task in outcome.runs[0].tasks} == {"skipped"}
    said = make("trigger", DAG="partner_bookings", CONF='{"wait_seconds": 1}').stdout
    assert "wait_for_files skipped: No *.csv file was ready in data/inbox/partner_bookings" in said
    assert "5 task(s) skipped" in said


def test_a_bad_first_file_is_set_aside_and_named_although_the_table_did_not_exist(lab, make, drop):
    lab.sql("DROP TABLE IF EXISTS zone_fees")
    path = drop("first.csv", "zone,fee\n1,free\n", folder="inbox/zone_fees")
    assert "Setting first.csv aside in data/rejected/: line 2" in make("trigger", DAG="zone_fees").stdout
    assert not path.exists()
    assert lab.sql("TABLE zone_fees") == []


def test_under_replace_the_newest_file_wins_even_with_earlier_content(lab, drop):
    def fees(name, fee, age):
        drop(name, f"zone,fee\n1,{fee}\n", age, "inbox/zone_fees")

    fees("z-older.csv", 1, 90)
    fees("a-newer.csv", 2, 60)
    assert lab.trigger("zone_fees").task("post_updates").state == "success"
    assert lab.sql("TABLE zone_fees") == [{"zone": 1, "fee": 2}]
    fees("z-older.csv", 1, 30)
    fees("newest-but-bad.csv", "free", 20)
    assert lab.trigger("zone_fees")
    assert lab.sql("TABLE zone_fees") == [{"zone": 1, "fee": 1}]


def test_variables_move_the_inbox_pattern_and_archive_at_run_time(lab, drop):
    variables = {"inbox": "other/in", "pattern": "*.txt", "archive": "other/out"}
    for key, value in variables.items():
        lab.api.call("POST", "/api/v2/variables", {"key": f"partner_bookings_{key}", "value": value})
    try:
        drop("a.txt", booking("a"), folder="other/in")
        drop("b.csv", booking("b"), folder="other/in")
        assert lab.trigger("partner_bookings", conf=NO_WAIT)
    finally:
        lab.metadata.rows("DELETE FROM variable WHERE key LIKE 'partner%'")
    assert booked(lab) == ["a"]
    assert names(lab.data / "other/out") == ["a.txt"]
