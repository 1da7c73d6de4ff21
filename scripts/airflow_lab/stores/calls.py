"""The HTTP requests that would have changed something elsewhere. They are compared like rows."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from airflow_lab.lab import Lab
from airflow_lab.sandbox import traffic
from airflow_lab.sandbox.gateway import Event, Kind
from airflow_lab.sandbox.sandbox import Sandbox
from airflow_lab.stores import requests
from airflow_lab.stores.contents import Record, Scratch, Snapshot
from airflow_lab.stores.store import HasFired, Seen, Store, Try, Way, Write

# What a task makes anew each time that it sends the same thing: ids, and times of day.
FRESH = re.compile(
    r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d\d(:|%3A)\d\d(:|%3A)[\d.]+|\b1\d{9}(\d{3}|\.\d+)?\b"
)
SAVED_READS = (Kind.REPLAYED, Kind.RECORDED)


def body_of(call: Event) -> str:
    return call.body if call.body is not None else f"{call.body_size} bytes with the SHA-256 {call.body_digest}"


def without_harmless_repeats(calls: Iterable[Event], repeatable: list[str]) -> list[Event]:
    """What the calls to one host amount to, if the host ignores the repeats that it is meant to ignore."""
    kept: dict[object, Event] = {}
    by_try: dict[object, dict[int | None, dict[object, Event]]] = defaultdict(lambda: defaultdict(dict))
    for number, call in enumerate(calls):
        request, exact = f"{call.method} {urlsplit(call.url or '').path}", (call.url, body_of(call))
        if call.idempotency_key:
            kept.setdefault((request, call.idempotency_key), call)
        elif call.method in ("PUT", "DELETE"):
            kept[call.url] = call
        elif any(fnmatchcase(request, pattern) for pattern in repeatable):
            alike = (call.caller.dag, call.caller.task, call.caller.map_index, request, FRESH.sub("", repr(exact)))
            by_try[alike][call.caller.try_number][exact] = call
        else:
            kept[number] = call
    # Of calls that differ only in ids and times, each try may have sent its own. The try that sent most counts.
    return [*kept.values(), *(call for tries in by_try.values() for call in max(tries.values(), key=len).values())]


def follows_a_saved_reply(events: list[Event], host: str) -> bool:
    """Whether a later try asked the host before it wrote again. The real host might have said "done already"."""
    asked = set()
    for event in events:
        if traffic.address(event) == host and event.kind in SAVED_READS:
            asked.add(event.caller)
        elif traffic.address(event) == host and traffic.is_call(event) and event.caller in asked:
            return True
    return False


class Calls(Store):
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.mark = sandbox.gateway.mark()

    def copy_from(self, origin: Lab) -> list[str]:
        return []

    def save(self, checkpoint: str) -> None:
        """A checkpoint has no calls."""

    def restore(self, checkpoint: str) -> None:
        self.sandbox.renew_services_that_were_written_to()
        self.mark = self.sandbox.gateway.mark()

    def saved(self, checkpoint: str, scratch: Scratch) -> Snapshot:
        return {}

    def see(self, scratch: Scratch, tries: list[Try]) -> Seen:
        events = self.sandbox.gateway.events_since(self.mark)
        seen = Seen(
            writes=[requests.as_write(self, event, event.url or "") for event in events if traffic.is_call(event)]
        )
        by_host: dict[str, list[Event]] = defaultdict(list)
        for event in filter(traffic.is_call, events):
            by_host[traffic.address(event)].append(event)
        for host, calls in by_host.items():
            repeatable = traffic.declared_host(self.sandbox.cluster.project, calls[0]).repeatable
            records: list[Record] = [
                {"method": call.method, "url": call.url, "body": body_of(call)}
                for call in without_harmless_repeats(calls, repeatable)
            ]
            seen.snapshot[name := f"calls to {host}"] = scratch.of_records(records)
            seen.calls.add(name)
            if follows_a_saved_reply(events, host):
                seen.repeats_in_doubt[name] = (
                    f"The task reads from {host} before it writes there. Saved replies do not change, so the drill "
                    "cannot tell whether the real host's answer would have prevented the repeat."
                )
        return seen

    def fail_at(self, write: Write, way: Way) -> AbstractContextManager[HasFired]:
        return requests.fail_at(self.sandbox, write, way)
