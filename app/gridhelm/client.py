"""A client for an EMS written in Python. It loads httpx and pydantic, and nothing of the solver."""

import uuid
from collections.abc import Iterator
from datetime import datetime
from time import sleep
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from gridhelm.plant.request import DispatchRequest

__all__ = ["Answer", "Client", "DispatchRequest", "GridhelmError", "NoAnswerError", "RefusedError"]

WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
FIRST_PAUSE_S = 0.25
LONGEST_PAUSE_S = 2.0

Body = TypeVar("Body", bound=BaseModel)


# Unlike the service's own models, these let through what a later release adds.
class GeneratorOrder(BaseModel):
    on: bool
    power_kw: float


class BatteryOrder(BaseModel):
    power_kw: float
    """Positive discharges, negative charges."""
    soc_after: float
    value_per_kwh: float | None


class Remark(BaseModel):
    code: str
    message: str


class Answer(BaseModel):
    """Set-points that hold until `valid_until`. Positive power feeds the bus."""

    id: str | None
    site: str
    model_version: str | None
    status: str
    valid_from: datetime
    valid_until: datetime
    generators: dict[str, GeneratorOrder]
    batteries: dict[str, BatteryOrder]
    grid_kw: float
    pv_kw: float
    pv_limit_kw: float | None
    curtailed_kw: float
    unbalance_kw: float
    reserve_miss_kw: float
    cost: float
    costs: dict[str, float]
    warnings: list[Remark]


class _Page(BaseModel):
    decisions: list[Answer]
    next: str | None


class _Problem(BaseModel):
    detail: str


class GridhelmError(Exception):
    """There is no decision to act on."""


class RefusedError(GridhelmError):
    """The request or the key is at fault, so sending it again will not help."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"refused with {status}: {detail}")
        self.status, self.detail = status, detail


class NoAnswerError(GridhelmError):
    """Every attempt failed, or what answered is not gridhelm."""


class Client:
    """Threads may share one. It uses no proxy, unless `transport` has one."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout_s: float = 3.0,
        attempts: int = 3,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("the URL must begin with http:// or https://")
        # httpx would repeat a bad header, and so the key, in its error.
        if api_key and not all("!" <= letter <= "~" for letter in api_key):
            raise ValueError("the API key must be printable ASCII, without spaces or line breaks")
        if attempts < 1:
            raise ValueError("attempts must be at least 1")
        self._attempts = attempts
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=timeout_s,
            transport=transport or httpx.HTTPTransport(),
        )

    def dispatch(self, request: DispatchRequest, *, dry_run: bool = False) -> Answer:
        """All attempts carry one idempotency key, so at most one decision is stored."""
        sent = self._http.build_request(
            "POST",
            "/dispatch",
            params={"dry_run": True} if dry_run else None,
            headers={"Idempotency-Key": uuid.uuid4().hex, "Content-Type": "application/json"},
            content=request.model_dump_json(exclude_unset=True),
        )
        return _parsed(self._send(sent), Answer)

    def decisions(
        self, site: str, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Answer]:
        """Stored decisions, newest first, fetched as they are needed. `until` is not included."""
        period = {"since": since, "until": until}
        query = {"site": site} | {name: value.isoformat() for name, value in period.items() if value}
        while True:
            page = _parsed(self._send(self._http.build_request("GET", "/decisions", params=query)), _Page)
            yield from page.decisions
            if page.next is None:
                return
            query["cursor"] = page.next

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, request: httpx.Request) -> httpx.Response:
        for attempt in range(self._attempts):
            pause_s = FIRST_PAUSE_S * 2**attempt
            try:
                response = self._http.send(request)
            except httpx.RequestError as error:
                failure = f"{type(error).__name__}: {error}"
            else:
                if response.status_code not in WORTH_RETRYING:
                    return response
                failure = f"{response.status_code}: {_detail(response)}"
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause_s = int(asked)
            if attempt + 1 < self._attempts:
                sleep(min(pause_s, LONGEST_PAUSE_S))
        raise NoAnswerError(f"no answer after {self._attempts} attempts; the last gave {failure}")


def _parsed(response: httpx.Response, shape: type[Body]) -> Body:
    if not response.is_success:
        raise RefusedError(response.status_code, _detail(response))
    try:
        return shape.model_validate_json(response.content)
    except ValidationError as error:
        raise NoAnswerError("what answered is not a gridhelm service") from error


def _detail(response: httpx.Response) -> str:
    """A proxy's errors have another shape than the service's."""
    try:
        return _Problem.model_validate_json(response.content).detail
    except ValidationError:
        return response.reason_phrase
