"""The journal of one try of one task, and the strike that is armed for it."""

import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

Entry = dict[str, Any]


class Journal:
    """One JSON object a line. A later line with the same number replaces the earlier one."""

    def __init__(self, shared: Path, attempt: Entry) -> None:
        self.folder = shared / "writes"
        self.attempt = attempt
        # A try that defers, or a sensor that is rescheduled, goes on in another process. So do its numbers.
        name = f"{attempt['task'][:100]}-{zlib.crc32(json.dumps(attempt).encode()):08x}.jsonl"
        path = self.folder / "journal" / name
        self.file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self.count: int = max((json.loads(line).get("number", 0) for line in path.read_text().splitlines()), default=0)
        self.strikes = self.armed_strikes()
        self.reasons: set[str] = set()

    def armed_strikes(self) -> dict[int, Entry]:
        strikes = {}
        for path in (self.folder / "armed").glob("*.json"):
            with suppress(FileNotFoundError):
                strike = json.loads(path.read_text())
                if all(strike[key] == self.attempt[key] for key in ("dag", "task", "map_index")):
                    strikes[strike["number"]] = strike | {"name": path.name}
        return strikes

    def add(self, store: str, kind: str, path: str, **details: Any) -> Entry:
        """Records a write that is about to happen. If the entry says `struck`, the caller must kill the task."""
        self.count += 1
        entry = {"number": self.count, "time": time.time(), "store": store, "kind": kind, "path": path, **details}
        if self.count in self.strikes and self.bytes_allowed(entry) is None and self.claim(entry):
            entry["struck"] = "before"
        self.save(entry)
        return entry

    def bytes_allowed(self, entry: Entry) -> int | None:
        """How much of this write may reach the file, if the strike is to come halfway through it."""
        allowed: int | None = self.strikes.get(entry["number"], {}).get("after_bytes")
        return allowed

    def claim(self, entry: Entry) -> bool:
        """Only one process can rename the strike's file, so it fires once. The renamed file is the host's proof."""
        name = self.strikes.pop(entry["number"])["name"]
        try:
            (self.folder / "armed" / name).rename(self.folder / "fired" / name)
        except FileNotFoundError:
            return False
        return True

    def files_not_watched(self, reason: str) -> None:
        if reason not in self.reasons:
            self.reasons.add(reason)
            self.save({"reason": reason})

    def save(self, entry: Entry) -> None:
        os.write(self.file, json.dumps(self.attempt | entry).encode() + b"\n")
