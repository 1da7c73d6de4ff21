"""Takes secrets out of recordings: values that the lab knows, and fields whose names suggest one."""

import base64
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote_plus

REDACTED = "REDACTED"
# A shorter secret would also be found inside ordinary data.
SHORTEST_SECRET = 6
SECRET_NAME = re.compile(
    r"(token|secret|password|passwd|passphrase|credentials?|signature|authorization|cookie|assertion|jwt|sessionid"
    r"|(api|access|secret|private|subscription|auth|app|account)key(id)?)$"
)
# These say which page is wanted. Without them, every page would be the same request.
PAGING_NAME = re.compile(r"page|paging|pagination|next|prev|continu|cursor|sync|delta|skip|resum|scroll|start")
# In a URL these hold a secret about as often as data, so the value's length decides.
DOUBTFUL_NAMES = {"key", "sig", "auth", "appid"}
SHORTEST_GENERATED = 20
NAME = r"(?P<name>[\w.\[\]-]{1,64})"
JSON_FIELD = re.compile(rf'"{NAME}"\s*:\s*"(?P<value>(?:[^"\\]|\\.)++)"')
URL_FIELD = re.compile(rf"""(?:^|[?&;]|\\u0026){NAME}=(?P<value>[^&?\s"'<>\\]+)""", re.MULTILINE)
XML_FIELD = re.compile(rf"<(?:\w+:)?{NAME}>(?P<value>[^<]+)(?=</)")
MULTIPART_FIELD = re.compile(rf'name="{NAME}"\r\n\r\n(?P<value>[^\r]+)')
WEB_TOKEN = re.compile(r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+")


def is_secret_field(name: str, value: str, *, in_url: bool = False) -> bool:
    letters = re.sub(r"[^a-z]", "", name.lower())
    if in_url and letters in DOUBTFUL_NAMES:
        return len(value) >= SHORTEST_GENERATED
    return bool(SECRET_NAME.search(letters)) and not (letters.endswith("token") and PAGING_NAME.search(letters))


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._spellings: set[str] = set()
        for secret in secrets:
            self._know(secret)

    def learn_from(self, headers: Iterable[tuple[str, str]]) -> None:
        """A reply may repeat the login that its request carried."""
        for name, value in headers:
            if is_secret_field(name, value):
                self._know(value.rpartition(" ")[2])

    def text(self, text: str) -> str:
        for spelling in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(spelling, REDACTED)
        for pattern in (JSON_FIELD, URL_FIELD, XML_FIELD, MULTIPART_FIELD):
            text = pattern.sub(self._field, text)
        return WEB_TOKEN.sub(REDACTED, text)

    def headers(self, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        return [(name, self._header(name, value)) for name, value in headers]

    def _header(self, name: str, value: str) -> str:
        if name.lower() == "set-cookie":
            return re.sub(r"=[^;]*", f"={REDACTED}", value, count=1)
        return REDACTED if is_secret_field(name, value) else self.text(value)

    def _know(self, secret: str) -> None:
        if len(secret) >= SHORTEST_SECRET:
            escaped = json.dumps(secret)[1:-1]
            self._spellings |= {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), escaped}
            self._spellings |= {escaped.replace("/", "\\/"), base64.b64encode(secret.encode()).decode()}

    def _field(self, match: re.Match[str]) -> str:
        in_url = match.re is URL_FIELD
        if not is_secret_field(match["name"], match["value"], in_url=in_url):
            return match[0]
        if len(match["value"]) >= SHORTEST_GENERATED and len(self._spellings) < 1000:
            # A token that one reply hands out comes back in later requests, under any name.
            self._know(unquote_plus(match["value"]) if in_url else match["value"])
        start, end = (position - match.start() for position in match.span("value"))
        return match[0][:start] + REDACTED + match[0][end:]
