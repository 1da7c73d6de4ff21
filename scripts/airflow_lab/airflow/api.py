"""Airflow's REST API."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx

from airflow_lab.errors import LabError
from airflow_lab.hints import command

# Creating a backfill's runs is one request.
TIMEOUT_SECONDS = 600


def dag_path(dag_id: str, *more: str) -> str:
    return "/api/v2/dags/" + "/".join(quote(part, safe="") for part in (dag_id, *more))


class Api:
    def __init__(self, login: Callable[[], tuple[int, str]]) -> None:
        """`login` gives the port and the password. It is asked each time, since `up` may move the port."""
        self._login = login
        self._clients: dict[tuple[int, str], httpx.Client] = {}

    def _client(self) -> httpx.Client:
        if (login := self._login()) not in self._clients:
            # Plain HTTP on loopback: the host's proxies do not apply, and there is no certificate to load.
            self._clients[login] = httpx.Client(
                base_url=f"http://127.0.0.1:{login[0]}",
                trust_env=False,
                verify=False,
                timeout=TIMEOUT_SECONDS,
                limits=httpx.Limits(max_keepalive_connections=0),
            )
        return self._clients[login]

    def answers(self) -> bool:
        try:
            return self._client().get("/api/v2/version", timeout=3).is_success
        except httpx.HTTPError:
            return False

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        response = self.request(method, path, body, **query)
        return response.json() if response.content else None

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> httpx.Response:
        client = self._client()
        try:
            if "Authorization" not in client.headers:
                token = client.post("/auth/token", json={"username": "admin", "password": self._login()[1]})
                if token.is_error:
                    raise LabError(f"Airflow refused LAB_PASSWORD from .env. If you changed it, run {command('up')}.")
                client.headers["Authorization"] = f"Bearer {token.json()['access_token']}"
            given = {name: value for name, value in query.items() if value is not None}
            response = client.request(method, path, json=body, params=given)
        except httpx.HTTPError:
            raise LabError(f"The lab's api-server is not answering. Run {command('up')}.") from None
        if response.is_server_error:
            raise LabError(f"The api-server failed on {method} {path}. See {command('logs', service='api-server')}.")
        if response.is_error:
            raise LabError(str(response.json().get("detail", response.text)))
        return response

    def tasks(self, dag_id: str) -> list[dict[str, Any]]:
        return list(self.call("GET", dag_path(dag_id, "tasks"))["tasks"])

    def set_paused(self, dag_id: str, paused: bool) -> None:
        self.call("PATCH", dag_path(dag_id), {"is_paused": paused})
