"""Sorts what the gateway saw: calls to compare, notices to report, and attempts that it had to stop."""

import json
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from airflow_lab.hints import option
from airflow_lab.project.config import FILE, Host, heading
from airflow_lab.project.folder import Project
from airflow_lab.sandbox.gateway import Event, Kind

WEB_PORTS = (80, 443, None)
CHAT = (
    *("slack.com", "hooks.slack.com", "discord.com", "discordapp.com", "api.telegram.org", "chat.googleapis.com"),
    *("*.webhook.office.com", "outlook.office.com", "events.pagerduty.com", "api.opsgenie.com", "ntfy.sh"),
)
TELEMETRY = ("*.scarf.sh", "*.sinter-collect.com", "*.greatexpectations.io", "telemetry.*", "*.ingest.*sentry.io")
WRITES = (Kind.WRITE, Kind.SERVICE_WRITE)
STOPPED = (Kind.BLOCKED, Kind.NO_REPLY)


def address(event: Event) -> str:
    """The host as lab.toml names it."""
    return event.host if event.port in WEB_PORTS else f"{event.host}:{event.port}"


def declared_host(project: Project, event: Event) -> Host:
    hosts = {name.lower(): host for name, host in project.config.hosts.items()}
    return hosts.get(f"{event.host}:{event.port}") or hosts.get(address(event), Host())


def is_among(event: Event, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(event.host, pattern) for pattern in patterns)


def is_notice(event: Event) -> bool:
    """Nobody can send a notice exactly once, so notices fail nothing. DAG callbacks run in the DAG processor."""
    from_callback = event.caller.in_callback or event.caller.service == "dag-processor"
    return from_callback or (event.kind is Kind.WRITE and is_among(event, CHAT))


def is_call(event: Event) -> bool:
    return event.kind in WRITES and not is_notice(event) and not is_among(event, TELEMETRY)


def notices(events: Iterable[Event]) -> list[str]:
    """By host only: the path of a chat's webhook is its secret."""
    sent = (event for event in events if event.kind in (*WRITES, Kind.BLOCKED) and not is_among(event, TELEMETRY))
    counts = Counter(address(event) for event in sent if is_notice(event))
    return [f"{count} to {host}" for host, count in counts.items()]


def request_of(event: Event) -> str:
    return f"{event.method} {address(event)}{urlsplit(event.url or '').path}"


def reads(events: Iterable[Event]) -> list[str]:
    asked = (event for event in events if event.kind in (Kind.REPLAYED, Kind.NO_REPLY, Kind.SERVICE_READ))
    return [f"{event.method} {event.url} {event.body or ''}".strip() for event in asked if not is_notice(event)]


def empty_replies(events: Iterable[Event]) -> list[str]:
    return sorted({request_of(one) for one in events if is_call(one) and one.kind is Kind.WRITE and not one.file})


def opened(events: Iterable[Event]) -> list[str]:
    return sorted({f"{event.host}:{event.port}" for event in events if event.kind is Kind.OPEN})


def stopped(project: Project, events: Iterable[Event]) -> dict[str, str]:
    """For each thing that a task tried to reach in vain, what happened and the lines that would let it go on."""
    found = {}
    for event in events:
        if event.kind in STOPPED and not is_notice(event) and not is_among(event, TELEMETRY):
            who = event.caller.task or f"the {event.caller.service}"
            if event.kind is Kind.BLOCKED:
                place = f"{event.host or 'an IP address'}{f':{event.port}' if event.port else ''}"
                found[place] = (
                    f"{who} tried to reach {place} ({event.detail}), which the sandbox blocks.{ways_on(event)}"
                )
            else:
                request = request_of(event)
                found[request] = f"{who} asked for {request}, and {event.detail}.\n{reply_to_add(project, event)}"
    return found


def ways_on(event: Event) -> str:
    place, drill = f"{event.host}:{event.port}", heading("drills", event.caller.dag or "your_dag")
    if not event.port or not any(map(str.isalpha, event.host)):
        return ""
    return (
        f"\nIn {FILE}, declare a stand-in for it under [stand_ins]; or, if it speaks HTTP, add "
        f"{heading('hosts', place)} with `replies` or `service = true`;"
        f' or really reach it with open = ["{place}"] under {drill}.'
    )


def reply_to_add(project: Project, event: Event) -> str:
    folder = declared_host(project, event).replies
    lines = ""
    if not folder:
        folder = f"tests/replies/{address(event).replace(':', '-')}"
        lines = f"Add to {FILE}:\n{heading('hosts', address(event))}\nreplies = {json.dumps(folder)}\n"
    return f"{lines}Save the reply as {folder}/{event.file}, or record it with {option('record', True)}."
