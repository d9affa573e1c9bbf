"""Home Assistant's REST API, and the few questions that only its WebSocket API answers."""

import json
from typing import Any

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from gridhelm.connect.adapter import AdapterError
from gridhelm.connect.paths import Json

TIMEOUT_S = 10.0
TOKEN_REFUSED = "Home Assistant refused the token; it must be a long-lived token of an administrator"


class Api:
    """It uses no proxy, and follows no redirect, so the token goes only where the user said."""

    def __init__(self, url: str, token: str) -> None:
        self._token = token
        self._socket_url = f"ws{url.rstrip('/')[len('http') :]}/api/websocket"
        headers = {"Authorization": f"Bearer {token}"}
        self._http = httpx.Client(
            base_url=url, headers=headers, timeout=TIMEOUT_S, transport=httpx.HTTPTransport()
        )

    def rest(self, path: str, body: Json | None = None) -> Any:
        """A GET, or with a body a POST."""
        try:
            response = self._http.request("GET" if body is None else "POST", f"/api/{path}", json=body)
        except httpx.RequestError as error:
            raise AdapterError(f"Home Assistant cannot be reached: {error or type(error).__name__}") from None
        if response.status_code == 401:
            raise AdapterError(TOKEN_REFUSED)
        if not response.is_success:
            raise AdapterError(f"Home Assistant answered {response.status_code}: {response.text[:200]!r}")
        try:
            return response.json()
        except ValueError:
            raise AdapterError("what answered is not Home Assistant") from None

    def ask(self, command: Json) -> Any:
        try:
            with connect(self._socket_url, proxy=None, open_timeout=TIMEOUT_S, close_timeout=1) as socket:
                socket.recv(TIMEOUT_S)
                socket.send(json.dumps({"type": "auth", "access_token": self._token}))
                if json.loads(socket.recv(TIMEOUT_S)).get("type") != "auth_ok":
                    raise AdapterError(TOKEN_REFUSED)
                socket.send(json.dumps({"id": 1, **command}))
                reply = json.loads(socket.recv(TIMEOUT_S))
        except (OSError, WebSocketException, ValueError) as error:
            raise AdapterError(f"Home Assistant's WebSocket API cannot be reached: {error}") from None
        if not reply.get("success"):
            raise AdapterError(
                f"Home Assistant refused {command['type']}: {reply.get('error', {}).get('message')}"
            )
        return reply["result"]

    def close(self) -> None:
        self._http.close()
