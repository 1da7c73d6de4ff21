"""Keeps known secrets out of what the tool prints and saves."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote, unquote

MASK = "***"
# Anything shorter would be found inside ordinary words and numbers.
SHORTEST = 6
# The passwords of tutorials are no secrets, and are words that a report needs.
PLAIN_WORDS = ("airflow", "postgres", "warehouse", "password", "minioadmin", "secret", "example")
SECRET_FIELD = re.compile(r"(?i)pass|secret|token|key|auth|credential")


def parts_of(value: str) -> Iterator[str]:
    """A setting's value, and the password or key inside it if it is an address or a connection's JSON."""
    yield value
    yield from map(unquote, re.findall(r"://[^/:@]*:([^@]+)@", value))
    yield from (unquote(text) for name, text in re.findall(r"[?&]([^=&]+)=([^&]+)", value) if SECRET_FIELD.search(name))
    with suppress(ValueError, AttributeError):
        for name, inner in json.loads(value).items():
            text = inner if isinstance(inner, str) else json.dumps(inner)
            yield from list(parts_of(text))[0 if SECRET_FIELD.search(name) else 1 :]


def is_worth_masking(secret: str) -> bool:
    return len(secret) >= SHORTEST and secret.lower() not in PLAIN_WORDS


def mask(text: str, secrets: Iterable[str]) -> str:
    spellings = {
        spelling
        for secret in secrets
        if is_worth_masking(secret)
        for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])
    }
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, MASK)
        # A long value is shown cut short, perhaps in the middle of a secret.
        start = text.rfind(secret[: 2 * SHORTEST], -len(secret))
        if start >= 0 and secret.startswith(text[start:]):
            text = text[:start] + MASK
    return text
