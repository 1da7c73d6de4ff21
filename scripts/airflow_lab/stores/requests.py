"""Writes that pass through the gateway, which calls and objects both do."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from airflow_lab.sandbox.gateway import Event, Kind, Strike
from airflow_lab.sandbox.sandbox import Sandbox
from airflow_lab.stores.store import HasFired, Store, Task, Way, Write


def as_write(store: Store, event: Event, target: str) -> Write:
    """Only a task's own request can be made to fail, and not one from a trigger."""
    caller, time = event.caller, datetime.fromtimestamp(event.time, UTC)
    task = Task(caller.dag, caller.task, caller.map_index or 0) if caller.dag and caller.task else None
    ways = (Way.BEFORE, Way.LOST_REPLY) if task else ()
    return Write(store, time, task, caller.try_number, event.method or "", target, ways, event.number)


@contextmanager
def fail_at(sandbox: Sandbox, write: Write, way: Way) -> Iterator[HasFired]:
    assert write.task
    mark = sandbox.gateway.mark()
    with sandbox.allowing(strike=Strike(*write.task, number=write.handle, lose_reply=way is Way.LOST_REPLY)):
        yield lambda: any(event.kind is Kind.STRUCK for event in sandbox.gateway.events_since(mark))
