"""The one polling loop."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def wait_until(
    condition: Callable[[], Result], *, seconds: float, pause: float | Callable[[], float] = 0.1
) -> Result | None:
    """Calls `condition` until it returns something true, and returns that. Returns None when the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            return None
        time.sleep(pause() if callable(pause) else pause)
    return result


class Every:
    """Lets a polling loop do a costly thing only now and then: `if every.due(): ...`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = time.monotonic()

    def due(self) -> bool:
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True
