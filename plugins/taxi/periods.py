"""A day or a month of pickups, in New York wall-clock time."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self


@dataclass(frozen=True)
class Period:
    grain: Literal["day", "month"]
    start: date

    @classmethod
    def day(cls, day: date) -> Self:
        return cls("day", date(day.year, day.month, day.day))

    @classmethod
    def month_of(cls, day: date) -> Self:
        return cls("month", date(day.year, day.month, 1))

    @classmethod
    def month_before(cls, day: date) -> Self:
        return cls.month_of(cls.month_of(day).start - timedelta(days=1))

    @classmethod
    def parse(cls, text: str) -> Self:
        """The reverse of `str`: 2024-01-15 is a day, 2024-01 a month."""
        if len(text) == len("2024-01"):
            return cls.month_of(date.fromisoformat(f"{text}-01"))
        return cls.day(date.fromisoformat(text))

    @property
    def end(self) -> date:
        """The first day after the period."""
        if self.grain == "day":
            return self.start + timedelta(days=1)
        return (self.start + timedelta(days=31)).replace(day=1)

    @property
    def month(self) -> "Period":
        return Period.month_of(self.start)

    def __str__(self) -> str:
        return self.start.isoformat() if self.grain == "day" else f"{self.start:%Y-%m}"
