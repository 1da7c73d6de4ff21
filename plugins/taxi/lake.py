"""Where the pipelines' files live, and how they appear."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from taxi.fleets import Fleet
from taxi.periods import Period

STAGING_KEPT_SECONDS = 3 * 24 * 3600


@dataclass(frozen=True)
class Lake:
    root: Path

    def raw_trips(self, fleet: Fleet, month: Period) -> Path:
        """A folder with one file for each version that the source has published."""
        return self.root / "raw" / fleet.name / str(month)

    @property
    def raw_zones(self) -> Path:
        return self.root / "raw" / "zones"

    def staged(self, fleet: Fleet, day: Period, raw: Path) -> Path:
        return self.root / "staging" / fleet.name / f"{day}.{raw.stem}.parquet"

    def clean(self, fleet: Fleet, month: Period) -> Path:
        return self.root / "clean" / fleet.name / f"month={month}" / "trips.parquet"

    @property
    def summary(self) -> Path:
        return self.root / "monthly.duckdb"

    @contextmanager
    def writing(self, path: Path, *, replace: bool = True) -> Iterator[Path | None]:
        """Yields a draft to write, which then takes the place of `path` in one rename.

        Writers of one path take turns, so the draft's name is fixed and a killed writer leaves no
        litter behind its retry. Without `replace`, yields None when the file is there already.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = self.root / ".locks" / f"{'-'.join(path.parent.relative_to(self.root).parts)}-{path.name}.lock"
        with FileLock(lock):
            if not replace and path.exists():
                yield None
                return
            draft = path.with_name(f".{path.name}.tmp")
            draft.unlink(missing_ok=True)
            try:
                yield draft
                with draft.open("rb") as written:
                    os.fsync(written.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def prune_staging(self, fleet: Fleet) -> None:
        """Staged days are a cache: a task that misses one stages it again."""
        for path in (self.root / "staging" / fleet.name).glob("*.parquet"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > STAGING_KEPT_SECONDS:
                    path.unlink()


@dataclass(frozen=True)
class Extract:
    """A period as one version of its month's raw file has it."""

    lake: Lake
    fleet: Fleet
    period: Period
    raw: Path
    url: str
