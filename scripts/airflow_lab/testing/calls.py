"""The HTTP calls that tasks have made, as a test sees them."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """A request that would have changed something. Unless it went to a declared service, it was never sent."""

    method: str
    url: str
    body: str | None
    """None if it is not text, or is over 1 MiB."""
    task: str | None
    """None for a request from a DAG's callback or a trigger."""
    is_notice: bool
    """It came from a callback, or went to a chat service."""

    def json(self) -> Any:
        return json.loads(self.body or "null")
