from concurrent.futures import ThreadPoolExecutor

import pytest

from taxi.errors import SourceUnavailable, UnusableData
from taxi.fleets import GREEN
from taxi.lake import Lake
from taxi.periods import Period
from taxi.source import MAX_DOWNLOAD_BYTES, Source

JANUARY = Period.parse("2024-01")
ROWS = [("2024-01-15 08:00:00", 7, 10.0)] * 3


@pytest.fixture
def source(host, tmp_path, write_trips):
    host.body = write_trips(tmp_path / "published", ROWS).read_bytes()
    return Source(host.url, Lake(tmp_path / "lake"))


def refusal(source, kind):
    with pytest.raises(kind) as caught:
        source.land_trips(GREEN, JANUARY)
    assert str(caught.value).startswith(f"{source.base_url}/trip-data/green_tripdata_2024-01.parquet: ")
    assert not [path for path in source.lake.root.glob("raw/**/*") if path.is_file()]
    return str(caught.value)


def test_31_runs_that_ask_together_cause_one_download(source, host):
    with ThreadPoolExecutor(31) as pool:
        (landed,) = set(pool.map(lambda _: source.land_trips(GREEN, JANUARY), range(31)))
    assert landed.read_bytes() == host.body
    assert len(host.downloads) == 1


def test_a_republished_month_is_landed_beside_the_old_one(source, host, tmp_path, write_trips):
    first = source.land_trips(GREEN, JANUARY)
    host.body, host.etag = write_trips(tmp_path / "published", ROWS[:1]).read_bytes(), "two"
    second = source.land_trips(GREEN, JANUARY)
    assert second.read_bytes() == host.body != first.read_bytes()


@pytest.mark.parametrize(
    ("status", "body", "says"),
    [
        (403, b"<Error><Code>AccessDenied</Code></Error>", "not published. TLC publishes a month seven weeks"),
        (403, b"<html>Request blocked</html>", "rate limiting"),
        (429, b"", "rate limiting"),
        (503, b"", "HTTP 503"),
        (200, b"<html>Sign in to the network</html>", "not Parquet"),
        (200, b"", "not Parquet"),
    ],
)
def test_answers_that_can_heal_are_retried(source, host, status, body, says):
    host.status, host.body = status, body
    assert says in refusal(source, SourceUnavailable)


def test_a_download_that_is_cut_short_is_retried(source, host):
    host.length, host.body = len(host.body), host.body[:100]
    assert "cut short" in refusal(source, SourceUnavailable)


def test_a_truncated_file_that_arrives_whole_is_retried(source, host):
    host.body = host.body[:-50]
    assert "truncated or damaged" in refusal(source, SourceUnavailable)


def test_a_download_past_the_limit_is_refused_before_it_starts(source, host):
    host.length = MAX_DOWNLOAD_BYTES + 1
    assert "over the limit" in refusal(source, UnusableData)


@pytest.mark.parametrize(
    ("rows", "select", "says"),
    [
        (ROWS, "* EXCLUDE (PULocationID, DOLocationID)", "no zone ids"),
        (ROWS, "* RENAME (lpep_pickup_datetime AS tpep_pickup_datetime)", "not green trips"),
        ([("2024-02-01", 1, 1), ("2024-02-02", 1, 1), ("2024-01-31", 1, 1)], "*", "wrong month, 2024-02"),
    ],
)
def test_files_that_cannot_heal_fail_at_once(source, host, tmp_path, write_trips, rows, select, says):
    host.body = write_trips(tmp_path / "published", rows, select).read_bytes()
    assert says in refusal(source, UnusableData)


def test_an_error_page_is_not_taken_for_the_zone_table(source, host):
    host.body = b"<html>\nSign in\n</html>"
    with pytest.raises(SourceUnavailable, match="not a zone table"):
        source.land_zones()
