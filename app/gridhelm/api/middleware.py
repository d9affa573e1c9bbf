"""What every request passes through. Plain ASGI, as Starlette's BaseHTTPMiddleware costs a task each time."""

import logging
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gridhelm.api.access import is_forwarded, is_local_request
from gridhelm.api.problems import problem
from gridhelm.runtime.metrics import Metrics

PROBES = ("/healthz", "/readyz")

logger = logging.getLogger(__name__)


class LocalOnly:
    """Stands in for keys where there are none."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if not is_local_request(headers.get("host", ""), headers.get("origin")):
                respond = problem(403, "A foreign Host or Origin is refused until GRIDHELM_API_KEYS is set.")
            elif is_forwarded(scope) and scope["path"] not in PROBES:
                respond = problem(
                    403,
                    "A request through a proxy, or in HTTP/1.0, is refused until GRIDHELM_API_KEYS is set.",
                )
        await respond(scope, receive, send)


class Observed:
    """Times each request by its route's pattern, so that callers cannot make up labels."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            if scope["type"] == "http":
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.request_seconds.labels(route, status).observe(time.perf_counter() - started)
                if status >= 400:
                    logger.warning("refused", extra={"route": route, "code": status})
