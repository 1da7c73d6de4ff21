"""Finds a later run's clock in a text, and writes the clean run's clock in its place."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from airflow_lab.drills.checker.fingerprints import CLOCK_SLACK
from airflow_lab.drills.checker.rules import State

# The spellings of an hour, a day, a month or a year. `t` is the moment, and `midnight` its day in seconds since 1970.
# Only UTC counts: with other time zones, yesterday would pass for today.
SPELLINGS = [
    *("{t:%Y-%m-%d %H}:00:00", "{t:%Y-%m-%dT%H}:00:00", "{t:%Y%m%d%H}"),
    *("{t:%Y-%m-%d}", "{t:%Y%m%d}", "{t:%Y/%m/%d}", "{t:%Y_%m_%d}", "{t:%Y.%m.%d}", "{midnight}", "{midnight}000"),
    *("{t:%d/%m/%Y}", "{t:%d.%m.%Y}", "{t:%d-%m-%Y}", "{t:%m/%d/%Y}", "{t:%m-%d-%Y}", "{t.month}/{t.day}/{t.year}"),
    *("{t:%b %d}", "{t:%b} {t.day}", "{t:%b} {t.day:2}", "{t:%B %d}", "{t:%B} {t.day}"),
    *("{t:%d %b}", "{t.day} {t:%b}", "{t:%d %B}", "{t.day} {t:%B}", "{t:%d-%b-%Y}"),
    *("{t:%Y-%m}-01", "{t:%Y-%m}", "{t:%Y%m}", "{t:%Y/%m}", "{t:%B %Y}", "{t:%b %Y}", "{t:%Y}"),
]
TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?"
EPOCH = r"[12]\d{9}(?:\d{3}){0,3}"
DAY = timedelta(days=1)
QUARTER_HOUR = 900


def _spelled(spelling: str, moment: datetime) -> str:
    moment = moment.astimezone(UTC)
    return spelling.format(t=moment, midnight=int(moment.replace(hour=0, minute=0, second=0).timestamp()))


class Clocks:
    """The clocks of a clean run, and of a trial whose rerun was `shift` ahead."""

    def __init__(self, clean: State, trial: State, shift: timedelta) -> None:
        if shift % DAY:
            raise ValueError("The clock must be shifted by whole days.")
        self._shift = shift
        self._started = (trial.started + shift).timestamp() - CLOCK_SLACK
        self._ended = (trial.ended + shift).timestamp() + CLOCK_SLACK
        # One text can have several meanings: the first of a month is a day and a month.
        self._meanings: dict[str, list[str]] = defaultdict(list)
        for spelling in SPELLINGS:
            for real in (trial.started, trial.ended):
                earlier = [_spelled(spelling, moment) for moment in (real, clean.started, clean.ended)]
                for shown in (_spelled(spelling, real + shift), earlier[0]):
                    if set(earlier) != {shown}:
                        self._meanings[shown] += earlier
        texts = {*self._meanings, *(text for earlier in self._meanings.values() for text in earlier)}
        spelled = "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text))))
        # A reading is not a part of a longer number or date. It may follow an escape in a URL, such as %20.
        self._reading = re.compile(rf"(?:(?<!\d)|(?<=%\d\d))(?:{TIME}|(?:{EPOCH}|{spelled})(?!\d|[-/]\d\d(?![\d-])))")
        local_days = [_spelled("{t:%Y-%m-%d}", moment + shift) for moment in (trial.started - DAY, trial.ended + DAY)]
        epochs = map(str, range(int(self._started) // 10_000, int(self._ended) // 10_000 + 1))
        self.hint = "|".join([spelled, *local_days, *epochs])
        """A pattern for DuckDB that finds at least the texts that `wound_back` changes or needs to know."""

    def readings(self, text: str) -> set[str]:
        """What may be a reading of a clock. A time also gives its date."""
        found = self._reading.findall(text)
        return {*found, *(one[:10] for one in found if re.fullmatch(TIME, one))}

    def wound_back(self, text: str, known: Collection[str]) -> str:
        """`known` has the readings of the same column in the clean run. Those stay: a calendar holds later days."""
        return self._reading.sub(lambda found: self._earlier(found[0], known), text)

    def _earlier(self, reading: str, known: Collection[str]) -> str:
        if reading in known:
            return reading
        meanings = self._meanings.get(reading, [])
        if in_clean_run := [text for text in meanings if text in known]:
            return in_clean_run[0]
        if re.fullmatch(TIME, reading):
            if self._is_later_time(reading):
                return f"{datetime.fromisoformat(reading) - self._shift:%Y-%m-%d}{reading[10:]}"
            return self._earlier(reading[:10], known) + reading[10:]
        if re.fullmatch(EPOCH, reading) and self._started <= int(reading[:10]) <= self._ended:
            return f"{int(reading[:10]) - int(self._shift.total_seconds())}{reading[10:]}"
        return meanings[0] if meanings else reading

    def _is_later_time(self, reading: str) -> bool:
        """In any time zone, as `shows_clock` in values.sql. Midnight stands for a day, and not for a time."""
        try:
            seconds = datetime.fromisoformat(reading).replace(tzinfo=UTC).timestamp()
        except ValueError:
            return False
        return (
            self._started - 12 * 3600 <= seconds <= self._ended + 14 * 3600
            and (seconds - self._started) % QUARTER_HOUR <= self._ended - self._started
            and seconds % DAY.total_seconds() != 0
        )
