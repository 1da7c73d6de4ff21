"""Airflow's REST API."""

from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from airflow_lab.errors import LabError

# Creating a backfill's runs is one request.
TIMEOUT_SECONDS = 600


def dag_path(dag_id: str, *more: str) -> str:
    return "/api/v2/dags/" + "/".join(quote(part, safe="") for part in (dag_id, *more))


class Api:
    def __init__(self, port: int, password: str) -> None:
        self._port = port
        self._password = password

    @cached_property
    def _client(self) -> httpx.Client:
        # Plain HTTP on loopback: the host's proxies do not apply, and there is no certificate to load.
        return httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}",
            trust_env=False,
            verify=False,
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def answers(self) -> bool:
        try:
            return self._client.get("/api/v2/version", timeout=3).is_success
        except httpx.HTTPError:
            return False

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        response = self.request(method, path, body, **query)
        return response.json() if response.content else None

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> httpx.Response:
        try:
            if "Authorization" not in self._client.headers:
                login = self._client.post("/auth/token", json={"username": "admin", "password": self._password})
                if login.is_error:
                    raise LabError("Airflow refused LAB_PASSWORD from .env. If you changed it, run `make up`.")
                self._client.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
            given = {name: value for name, value in query.items() if value is not None}
            response = self._client.request(method, path, json=body, params=given)
        except httpx.HTTPError:
            raise LabError("The lab's api-server is not answering. Run `make up`.") from None
        if response.is_server_error:
            raise LabError(f"The api-server failed on {method} {path}. See `make logs SERVICE=api-server`.")
        if response.is_error:
            raise LabError(str(response.json().get("detail", response.text)))
        return response
