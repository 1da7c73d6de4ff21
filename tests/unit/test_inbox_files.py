import os
import re
import time

import pytest

from inbox import folder, readers
from inbox.columns import Column
from inbox.readers import BadFile
from inbox.staging import stage

TYPES = {"id": "text not null", "at": "timestamp", "zone": "integer", "fare": "numeric(10,2)"}
COLUMNS = [Column.declare(*item) for item in TYPES.items()]
CLEAN = "id,at,zone,fare\na,2024-01-02 08:00:00,7,10.50\nb,2024-01-03 09:00:00,,4\n"
ROWS = CLEAN.partition("\n")[2]


def staged_rows(path, content, reader=readers.read_csv):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with stage(path, reader, COLUMNS) as staged:
        return staged.path.read_text()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\nb", "\r\n  \rb"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("10.50", "10,50"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("id,at,zone,fare", '"ID","At",ZONE,Fare '),
        "\n\n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
        "Bookings, January\n\n" + CLEAN,
        '"Bookings\nfor\nJanuary",\n' + CLEAN,
        CLEAN.replace("10.50", "10.50,,"),
        CLEAN.replace(",7,", ",7.0,"),
        'fare,"x""; DROP TABLE t; $(y)",id,at,zone\n10.50,?,a,2024-01-02 08:00:00,7\n4,?,b,2024-01-03 09:00:00,\n',
    ],
)
def test_csv_as_people_save_it_gives_the_same_rows(tmp_path, saved):
    assert staged_rows(tmp_path / "it's [1] $(x);.csv", saved) == ROWS


@pytest.mark.parametrize(
    ("saved", "reason"),
    [
        (CLEAN.replace("2024-01-03", "01/03/2024"), "line 3: at is '01/03/2024 09:00:00'"),
        (CLEAN.replace("09:00:00", "09:00:00+02:00"), "line 3: at .* no zone"),
        (CLEAN.replace("2024-01-03 09:00:00", "yesterday"), "line 3: at is 'yesterday'"),
        (CLEAN.replace("\nb", "\n\n\nb").replace(",4", ",NaN"), "line 5: fare is 'NaN'"),
        (CLEAN.replace("\na,", '\n"a\na",').replace(",4", ",x"), "line 4: fare is 'x'"),
        (CLEAN.replace("10.50", '"1,234"'), "line 2: fare is '1,234'"),
        (CLEAN.replace("10.50", "1.200"), "line 2: fare is '1.200'"),
        (CLEAN.replace("\nb,", "\n,"), "line 3: id is empty"),
        (CLEAN + "c,2024-01-04,1,2,3\n", "line 4"),
        (CLEAN + "c,2024-01-04", "line 4"),
        (CLEAN.replace("fare", "price"), "line 1: the header lacks fare"),
        (CLEAN.replace("fare", "fare,Fare"), "more than once"),
        (CLEAN.replace("a,2", "é,2").encode("latin-1"), "not UTF-8"),
        ("id,at,zone,fare,\na,2024-01-02,7,12,50\n", "column 5 has no name"),
        ("id,at,zone,fare\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_file_is_refused_with_the_line_and_the_reason(tmp_path, saved, reason):
    with pytest.raises(BadFile, match=reason):
        staged_rows(tmp_path / "file.csv", saved)


def staged_dates(tmp_path, kind, values, **options):
    (tmp_path / "file.csv").write_text("\n".join(["at;note", *(f"{value};x" for value in values)]))
    with stage(tmp_path / "file.csv", readers.read_csv, [Column.declare("at", kind)], **options) as staged:
        return staged.path.read_text().splitlines()


@pytest.mark.parametrize(
    ("kind", "date_format", "values", "expected"),
    [
        ("date", None, ["15 Jan 2024", "March 2, 2024", "01.02.2024"], ["2024-01-15", "2024-03-02", "2024-02-01"]),
        ("timestamp", None, ["15.01.2024 08:05", "2024/1/2T8:05"], ["2024-01-15 08:05:00", "2024/1/2T8:05"]),
        ("date", None, ["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        ("date", None, ["01/02/2024"] * 5000 + ["2/13/2024"], ["2024-01-02"] * 5000 + ["2024-02-13"]),
        ("date", None, ["03/03/2024"], ["2024-03-03"]),
        ("timestamptz", None, ["15 Jan 2024 08:05 +02:00"], ["2024-01-15 06:05:00Z"]),
        ("timestamp", "%d/%m/%Y", ["01/02/2024 8:05 PM"], ["2024-02-01 20:05:00"]),
        ("timestamp", "%d %b '%y %Hh%M", ["01 Feb '24 08h05"], ["2024-02-01 08:05:00"]),
        ("date", "%Y/%m/%d", ["2024/1/2"], ["2024/1/2"]),
    ],
)
def test_dates_with_one_reading_load_and_year_first_ones_stay_as_written(tmp_path, kind, date_format, values, expected):
    assert staged_dates(tmp_path, kind, values, date_format=date_format) == expected


@pytest.mark.parametrize(
    ("kind", "date_format", "values", "line"),
    [
        ("date", None, ["2024-01-15", "01/02/2024"], 3),
        ("date", None, ["13/01/2024", "14/01/2024", "01/15/2024"], 4),
        ("date", None, ["13/01/2024", "31/02/2024"], 3),
        ("date", None, ["15/01/24"], 2),
        ("date", None, ["epoch"], 2),
        ("date", None, ["15.01.2024 08:05"], 2),
        ("date", "%d/%m/%Y", ["01/15/2024"], 2),
        ("timestamp", "%d/%m/%Y %H:%M%z", ["15/01/2024 08:05+02"], 2),
        ("timestamptz", None, ["15.01.2024 08:05"], 2),
    ],
)
def test_an_unclear_date_is_refused_and_date_format_is_named(tmp_path, kind, date_format, values, line):
    with pytest.raises(BadFile, match=f"^line {line}: at is '{re.escape(values[-1])}'.*date_format"):
        staged_dates(tmp_path, kind, values, date_format=date_format)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("reader", [readers.read_csv, lambda db, path, names: db.read_csv(str(path), all_varchar=True)])
def test_any_reader_gets_a_declared_encoding_as_utf8(tmp_path, encoding, reader):
    (tmp_path / "file.csv").write_text(CLEAN.replace("\na", "\né€"), encoding=encoding)
    with stage(tmp_path / "file.csv", reader, COLUMNS, encoding=encoding) as staged:
        assert staged.path.read_text(encoding="utf-8").replace('"', "") == "é€" + ROWS[1:]


@pytest.mark.parametrize("good_rows", [0, 5000])
def test_a_file_in_another_encoding_is_refused_and_encoding_is_named(tmp_path, good_rows):
    with pytest.raises(BadFile, match="spec's encoding"):
        staged_rows(tmp_path / "file.csv", (CLEAN + ROWS * good_rows + "é,,,\n").encode("cp1252"))


def test_another_reader_can_be_plugged_in(tmp_path):
    lines = '{"id": "a", "at": "2024-01-02 08:00:00", "zone": 7, "fare": 10.5}\n'
    assert staged_rows(tmp_path / "file.json", lines, readers.read_json) == "a,2024-01-02 08:00:00,7,10.5\n"


def test_only_matching_files_that_have_gone_quiet_are_found_oldest_first(tmp_path):
    for name, age in {"new.csv": 0, "b.CSV": 60, "z.csv": 90, "a.txt": 60, ".a.csv": 60, "~$a.csv": 60}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    assert [file["name"] for file in folder.scan(tmp_path, "*.csv", 10)] == ["z.csv", "b.CSV"]


def test_archiving_never_overwrites_and_can_be_repeated(tmp_path):
    for content in ("first", "second"):
        (tmp_path / "é 1.csv").write_text(content)
        (file,) = folder.scan(tmp_path, "*.csv")
        folder.move(tmp_path, file, tmp_path / "archive")
        folder.move(tmp_path, file, tmp_path / "archive")
    archived = {path.name: path.read_text() for path in (tmp_path / "archive").iterdir()}
    assert archived == {"é 1.csv": "first", "é 1-2.csv": "second"}


def test_a_file_that_was_replaced_after_its_load_is_not_archived(tmp_path):
    (tmp_path / "a.csv").write_text("loaded")
    (file,) = folder.scan(tmp_path, "*.csv")
    (tmp_path / "a.csv").write_text("never loaded")
    folder.move(tmp_path, file, tmp_path / "archive")
    assert (tmp_path / "a.csv").read_text() == "never loaded"
