"""Lands files from TLC's download host, or from the lab's stand-in for it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx

from taxi import trips, zones
from taxi.errors import SourceUnavailable, UnusableData
from taxi.fleets import Fleet
from taxi.lake import Lake
from taxi.periods import Period

MAX_DOWNLOAD_BYTES = 2 * 1024**3
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    base_url: str
    lake: Lake

    def trips_url(self, fleet: Fleet, month: Period) -> str:
        return f"{self.base_url.rstrip('/')}/trip-data/{fleet.name}_tripdata_{month}.parquet"

    def land_trips(self, fleet: Fleet, month: Period) -> Path:
        url = self.trips_url(fleet, month)
        unpublished = (
            f"{month} is not published. TLC publishes a month seven weeks or more after it ends: "
            "backfill it once it is out. On the lab's own source, publish it with "
            f"`make seed FLEET={fleet.name} MONTH={month}`."
        )
        folder = self.lake.raw_trips(fleet, month)
        return self._land(url, folder, unpublished, lambda path: trips.verify(path, fleet, month))

    def land_zones(self) -> Path:
        url = f"{self.base_url.rstrip('/')}/misc/taxi_zone_lookup.csv"
        unpublished = "the zone table is not published. On the lab's own source, run `make seed`."
        return self._land(url, self.lake.raw_zones, unpublished, zones.read_boroughs)

    def _land(self, url: str, folder: Path, unpublished: str, verify: Callable[[Path], object]) -> Path:
        """Downloads each published version once, and names it only after it has been verified."""
        try:
            with httpx.Client(timeout=TIMEOUT_SECONDS, follow_redirects=True) as client:
                client.headers["Accept-Encoding"] = "identity"
                head = client.head(url)
                if head.is_success:
                    version = version_of(url, head)
                else:
                    # Only the body tells an unpublished month from a rate limit.
                    with client.stream("GET", url) as response:
                        refuse_unless_ok(response, unpublished)
                        version = version_of(url, response)
                path = folder / f"{version}{Path(url).suffix}"
                if path.exists():
                    return path
                with self.lake.writing(path, replace=False) as draft:
                    if draft:
                        with client.stream("GET", url) as response:
                            refuse_unless_ok(response, unpublished)
                            if version_of(url, response) != version:
                                raise SourceUnavailable("the file was replaced just now. A retry gets the new one.")
                            save(response, draft)
                        verify(draft)
                return path
        except httpx.RemoteProtocolError as error:
            raise SourceUnavailable(f"{url}: the download was cut short ({error}). A retry starts it again.") from None
        except (httpx.UnsupportedProtocol, httpx.InvalidURL) as error:
            raise UnusableData(f"{url}: not a web address ({error}). Correct TAXI_SOURCE_URL in .env.") from None
        except httpx.HTTPError as error:
            raise SourceUnavailable(
                f"{url}: the source did not answer ({error!r}). Check TAXI_SOURCE_URL and `make status`."
            ) from None
        except (SourceUnavailable, UnusableData) as error:
            raise type(error)(f"{url}: {error}") from None


def version_of(url: str, response: httpx.Response) -> str:
    headers = response.headers
    marks = [url, headers.get("ETag"), headers.get("Last-Modified"), headers.get("Content-Length")]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:12]


def refuse_unless_ok(response: httpx.Response, unpublished: str) -> None:
    status = response.status_code
    if status == httpx.codes.OK:
        return
    if status == httpx.codes.NOT_FOUND or b"AccessDenied" in next(response.iter_bytes(4096), b""):
        raise SourceUnavailable(unpublished)
    if status in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS):
        raise SourceUnavailable(f"the source is rate limiting this machine (HTTP {status}). Wait, then run again.")
    raise SourceUnavailable(f"the source answered HTTP {status}. Run again when it has recovered.")


def save(response: httpx.Response, path: Path) -> None:
    too_large = UnusableData(
        f"the file is over the limit of {MAX_DOWNLOAD_BYTES:,} bytes, which no TLC month is. Check TAXI_SOURCE_URL."
    )
    if int(response.headers.get("Content-Length", 0)) > MAX_DOWNLOAD_BYTES:
        raise too_large
    with path.open("wb") as file:
        for chunk in response.iter_bytes():
            file.write(chunk)
            if file.tell() > MAX_DOWNLOAD_BYTES:
                raise too_large
