"""HTTP to a stand-in's port on the host.

On http.client, because httpx takes several times as long over a request, and a drill makes one for each object.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import BinaryIO

from airflow_lab import hints
from airflow_lab.errors import LabError

PROBE_SECONDS = 3
BLOCK = 256 * 1024


class Client:
    """Keeps its connections until it is closed. Threads can share one."""

    def __init__(self, service: str, port: int, secret: str, seconds: float = 60) -> None:
        self.service, self.port, self.secret, self.seconds = service, port, secret, seconds
        self.idle: deque[HTTPConnection] = deque()

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()

    @contextmanager
    def request(
        self, method: str, target: str, body: bytes | BinaryIO | None = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[HTTPResponse]:
        """The response, whatever its status, for the caller to read to its end."""
        try:
            connection = self.idle.pop()
        except IndexError:
            connection = HTTPConnection("127.0.0.1", self.port, timeout=self.seconds, blocksize=BLOCK)
        try:
            connection.request(method, target, body, {"Authorization": f"Bearer {self.secret}", **(headers or {})})
            response = connection.getresponse()
            if response.status == HTTPStatus.FORBIDDEN:
                raise self.failure("refused this lab's secret")
            yield response
        except BaseException as error:
            connection.close()
            if isinstance(error, HTTPException | ConnectionError | TimeoutError):
                raise self.failure("is not answering") from None
            raise
        self.idle.append(connection)

    def failure(self, cause: str) -> LabError:
        return LabError(f"The {self.service} stand-in on port {self.port} {cause}. Run `{hints.command('up')}`.")


def answers(service: str, port: int, secret: str) -> bool:
    with closing(Client(service, port, secret, PROBE_SECONDS)) as client:
        try:
            with client.request("HEAD", "/") as response:
                response.read()
        except LabError:
            return False
    return response.status == HTTPStatus.OK
