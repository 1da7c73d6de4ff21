"""Whether a late rerun asked a host about another period. A saved reply may answer any date, and so hide that."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

DATE = re.compile(r"(?<!\d)(20\d\d)[-/]?(0[1-9]|1[0-2])(?:[-/]?([0-3]\d))?(?!\d)")
# These date the request itself, for a signature or a cache.
STAMPS = re.compile(
    r"(?i)\b(x-amz-[\w-]+|x-goog-[\w-]+|timestamp|ts|nonce|signature|expires|se|st|_)\"?\s*[=:]\s*[^&,]*"
)


def dates_in(read: str) -> set[tuple[str, ...]]:
    return set(DATE.findall(STAMPS.sub("", unquote(read))))


def of_other_periods(reads: Iterable[str], clean_reads: Iterable[str], later_years: Iterable[int]) -> list[str]:
    """The reads that name a date which no clean run named, in a year that the later clock could lead to."""
    known, years = {date for read in clean_reads for date in dates_in(read)}, set(map(str, later_years))
    return [read for read in reads if any(date[0] in years for date in dates_in(read) - known)]
