"""The one shape of every error: application/problem+json (RFC 9457)."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from gridhelm.assets.battery import BatteryReading
from gridhelm.assets.flexible_load import JobReading
from gridhelm.assets.generator import GeneratorReading
from gridhelm.assets.grid import GridReading
from gridhelm.plant.errors import InputError, suggestion
from gridhelm.plant.limits_ahead import WindowReading
from gridhelm.plant.request import (
    METERS_TAG,
    NUMBER_TAG,
    ForecastPoint,
)
from gridhelm.plant.telemetry import FieldError
from gridhelm.registry.store import NotFoundError
from gridhelm.runtime.errors import ConflictError, UnavailableError

MEDIA_TYPE = "application/problem+json"
MOST_FAULTS_SHOWN = 20
FRACTIONS = {"soc", "soc_min", "soc_max", "state_of_health"}
FIELDS_WITHIN = {
    "batteries": BatteryReading.__annotations__,
    "generators": GeneratorReading.__annotations__,
    "grid": GridReading.__annotations__,
    "flexible_loads": JobReading.__annotations__,
    "limits_ahead": WindowReading.__annotations__,
    "forecast": ForecastPoint.__annotations__,
}


class Fault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(faults))
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, InputError, UnavailableError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            faults = [_fault(each) for each in error.errors()[:MOST_FAULTS_SHOWN]]
            return problem(422, "; ".join(f"{fault.field}: {fault.message}" for fault in faults), faults)
        case FieldError():
            return problem(422, str(error), [Fault(field=error.field, message=error.reason)])
        case UnavailableError():
            return problem(503, str(error), headers={"Retry-After": "1"})
        case ConflictError():
            return problem(409, str(error))
        case InputError():
            return problem(404 if isinstance(error, NotFoundError) else 422, str(error))
    return problem(500, "The service failed; its log has the cause.")


def _fault(error: Mapping[str, Any]) -> Fault:
    """`loc` starts with the part of the request: body, query, path or header."""
    part, *path = (step for step in error["loc"] if step not in (NUMBER_TAG, METERS_TAG))
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:64]}" for step in path)
    return Fault(field=field.removeprefix(".") or part, message=_message(error, path))


def _message(error: Mapping[str, Any], path: list[Any]) -> str:
    if error["type"] == "extra_forbidden":
        within = path[2] if path[0] == "limits_ahead" and len(path) > 3 else path[0]
        known = FIELDS_WITHIN[within] if len(path) > 1 else error["known"]
        return f"unknown field{suggestion(path[-1][:64], known)}"
    if error["type"] == "less_than_equal" and path[-1] in FRACTIONS:
        return "a fraction of 1 is expected, such as 0.65 for 65%"
    if error["type"] == "timezone_aware":
        return "needs a UTC offset, such as +01:00 or Z"
    return str(error["msg"]).removeprefix("Value error, ")
