"""A client for an EMS written in Python. It loads nothing of the solver."""

import json
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime
from time import sleep
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import to_json
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from gridhelm.plant.request import DispatchRequest

__all__ = [
    "Answer",
    "Client",
    "DispatchRequest",
    "GridhelmError",
    "NoAnswerError",
    "OverrideAnswer",
    "PlanStep",
    "PlanSummary",
    "RefusedError",
]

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
    mode: str | None = None


class LoadOrder(BaseModel):
    power_kw: float
    """The mean draw until `valid_until`."""
    set_point_kw: float
    """What to send to the load."""
    missed_kwh: float
    short_kwh: float


class PlannedHeat(BaseModel):
    power_kw: float
    temperature_c: float | None
    min_c: float
    max_c: float


class HeatOrder(PlannedHeat):
    mode: str
    """For an SG-Ready contact: `off`, `normal` or `boost`."""
    target_c: float
    """For a thermostat."""


class GridBand(BaseModel):
    """Hold the batteries' `power_kw` while the grid stays between the edges; beyond, hold the grid there."""

    low_kw: float
    high_kw: float
    curtail_below_kw: float


class DemandMeter(BaseModel):
    """What the decision was made against."""

    peak_kw: dict[str, float]
    interval_kwh: float
    day_peaks_kw: dict[str, list[float]] = {}
    month_peaks_kw: dict[str, list[float]] = {}


class Remark(BaseModel):
    code: str
    message: str


class PlannedBattery(BaseModel):
    power_kw: float
    soc_after: float
    mode: str


class PlannedLoad(BaseModel):
    power_kw: float
    expected: bool = False
    """True if the power is for a job that has not arrived. It is no order."""


class PlanStep(BaseModel):
    """What is expected from `start` to `end`, as means over the scenarios."""

    start: datetime
    end: datetime
    load_kw: float
    pv_available_kw: float
    pv_kw: float
    import_price: float
    export_price: float
    generators: dict[str, GeneratorOrder]
    batteries: dict[str, PlannedBattery]
    flexible_loads: dict[str, PlannedLoad]
    heat_stores: dict[str, PlannedHeat] = {}
    grid_kw: float
    grid_band: GridBand | None
    unbalance_kw: float
    cost: float


class PlannedJob(BaseModel):
    finish: datetime | None
    """None if it is short, or still open as the plan ends."""
    short_kwh: float


class PlannedTier(BaseModel):
    up_to_kw: float | None
    price: float


class PlanSummary(BaseModel):
    jobs: dict[str, PlannedJob]
    """By load: the job that it has now."""
    peak_kw: dict[str, float]
    unserved_kwh: float
    tiers: dict[str, PlannedTier] = {}
    """By demand charge with tiers: the one that is aimed for."""
    costs: dict[str, float]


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
    flexible_loads: dict[str, LoadOrder] = {}
    heat_stores: dict[str, HeatOrder] = {}
    grid_kw: float
    grid_band: GridBand | None = None
    follower: str | None = None
    demand_meter: DemandMeter | None = None
    pv_kw: float
    pv_limit_kw: float | None
    curtailed_kw: float
    unbalance_kw: float
    reserve_miss_kw: float
    cost: float
    costs: dict[str, float]
    warnings: list[Remark]
    overrides: list[dict[str, Any]] = []
    plan: list[PlanStep] | None = None
    plan_summary: PlanSummary | None = None


class OverrideCost(BaseModel):
    words: list[str]
    extra_cost: float | None
    """None if it cannot be estimated; `words` says why."""
    demand_cost: float | None
    unserved_kwh: float | None
    short_kwh: float | None
    until: datetime | None


class OverrideAnswer(BaseModel):
    override: dict[str, Any]
    words: str
    cost: OverrideCost | None
    """Only in a dry run."""


class _Overrides(BaseModel):
    overrides: dict[str, dict[str, Any]]


class _Choices(BaseModel):
    choices: list[dict[str, Any]]


class _StoredPlan(BaseModel):
    plan: list[PlanStep]


class _Page(BaseModel):
    decisions: list[Answer]
    next: str | None


class _JsonObject(RootModel[dict[str, Any]]):
    pass


class _ErrorBody(BaseModel):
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


class _AttemptError(Exception):
    """Another attempt may do better."""

    def __init__(self, failure: str, retry_after: str = "") -> None:
        super().__init__(failure)
        self.asked_pause_s = int(retry_after) if retry_after.isdecimal() else None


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

    def dispatch(self, request: DispatchRequest, *, dry_run: bool = False, plan: bool = False) -> Answer:
        """All attempts carry one idempotency key, so at most one decision is stored."""
        return _parsed(self._post(request.model_dump_json(exclude_unset=True), dry_run, plan), Answer)

    def dispatch_json(self, request: dict[str, Any], *, dry_run: bool = False) -> dict[str, Any]:
        """As `dispatch`, in plain JSON, which keeps the fields that this client has no type for."""
        response = self._post(json.dumps(request), dry_run, plan=False)
        _parsed(response, Answer)
        return _parsed(response, _JsonObject).root

    def get_json(
        self, path: str, query: dict[str, str] | None = None, timeout_s: float | None = None
    ) -> dict[str, Any]:
        """Any endpoint that is read with GET, such as `/sites`."""
        sent = self._http.build_request("GET", path, params=query, timeout=timeout_s or self._http.timeout)
        return _parsed(self._send(sent), _JsonObject).root

    def plan(self, site: str) -> list[PlanStep]:
        """That of the site's latest stored decision."""
        return _parsed(self._send(self._http.build_request("GET", _path(site, "plan"))), _StoredPlan).plan

    def overrides(self, site: str) -> dict[str, dict[str, Any]]:
        """Those that have not ended, by name."""
        sent = self._http.build_request("GET", _path(site, "overrides"))
        return _parsed(self._send(sent), _Overrides).overrides

    def override_choices(self, site: str) -> list[dict[str, Any]]:
        """The usual ones for the site's assets, each with its `name`, `label` and `limits`."""
        sent = self._http.build_request("GET", _path(site, "override-choices"))
        return _parsed(self._send(sent), _Choices).choices

    def set_override(
        self, site: str, name: str, window: Mapping[str, Any], *, dry_run: bool = False
    ) -> OverrideAnswer:
        """`window` is one of `limits_ahead`. A dry run sets nothing, and gives the expected cost."""
        sent = self._http.build_request(
            "PUT",
            _path(site, "overrides", name),
            params={"dry_run": dry_run},
            headers={"Content-Type": "application/json"},
            content=to_json(window),
        )
        return _parsed(self._send(sent), OverrideAnswer)

    def end_override(self, site: str, name: str) -> None:
        _accepted(self._send(self._http.build_request("DELETE", _path(site, "overrides", name))))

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

    def _post(self, body: str, dry_run: bool, plan: bool) -> httpx.Response:
        sent = self._http.build_request(
            "POST",
            "/dispatch",
            params={name: True for name, asked in (("dry_run", dry_run), ("plan", plan)) if asked},
            headers={"Idempotency-Key": uuid.uuid4().hex, "Content-Type": "application/json"},
            content=body,
        )
        return self._send(sent)

    def _send(self, request: httpx.Request) -> httpx.Response:
        retrying = Retrying(
            retry=retry_if_exception_type(_AttemptError),
            stop=stop_after_attempt(self._attempts),
            wait=_pause_s,
            sleep=sleep,
            reraise=True,
        )
        try:
            return retrying(self._attempt, request)
        except _AttemptError as last:
            tries = f" after {self._attempts} attempts; the last gave" if self._attempts > 1 else ":"
            raise NoAnswerError(f"no answer{tries} {last}") from None

    def _attempt(self, request: httpx.Request) -> httpx.Response:
        try:
            response = self._http.send(request)
        except httpx.RequestError as error:
            raise _AttemptError(f"{type(error).__name__}: {error}") from error
        if response.status_code in WORTH_RETRYING:
            failure = f"{response.status_code}: {_detail(response)}"
            raise _AttemptError(failure, response.headers.get("Retry-After", ""))
        return response


def _pause_s(attempt: RetryCallState) -> float:
    """What the service asked for, or else twice the pause before."""
    error = attempt.outcome and attempt.outcome.exception()
    if isinstance(error, _AttemptError) and error.asked_pause_s is not None:
        return min(error.asked_pause_s, LONGEST_PAUSE_S)
    return min(FIRST_PAUSE_S * 2.0 ** (attempt.attempt_number - 1), LONGEST_PAUSE_S)


def _path(site: str, *below: str) -> str:
    return "/sites/" + "/".join(quote(part, safe="") for part in (site, *below))


def _accepted(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise RefusedError(response.status_code, _detail(response))
    return response


def _parsed(response: httpx.Response, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(_accepted(response).content)
    except ValidationError as error:
        raise NoAnswerError("what answered is not a gridhelm service") from error


def _detail(response: httpx.Response) -> str:
    """A proxy's errors have another shape than the service's."""
    try:
        return _ErrorBody.model_validate_json(response.content).detail
    except ValidationError:
        return response.reason_phrase
